// Looking rows up.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/matrix.h"

namespace samebits {

// Row i of the non-empty row-major `out` is row indices[i] of `table`, with every bit kept. A
// negative index gives zeros.
struct LookUpJob {
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int64_t width = 0;
  const int64_t* indices = nullptr;
  Matrix<const void> table;
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(LookUpJob);

// Calls function(Word{}) with the unsigned integer that holds an element.
template <class Function>
void visit_word(const LookUpJob& job, const Function& function) {
  const int64_t size = size_of(job.dtype);
  size == 2 ? function(uint16_t{}) : size == 4 ? function(uint32_t{}) : function(uint64_t{});
}

}  // namespace samebits
