// Moving elements between two layouts, which is all that a copy, a flip or a roll does.
#pragma once

#include <cstdint>

#include "samebits/core/tensor.h"
#include "samebits/kernels/job.h"

namespace samebits {

// The dims are put in the order in which `to` lies in memory, and merged where both layouts allow.
struct MoveJob {
  // Element i of `to` comes from element (i + start) mod size of `from`. Strides count bytes.
  struct Axis {
    int64_t size;
    int64_t from;
    int64_t to;
    int64_t start;
  };

  // The views are as for a CopyJob. `starts` is empty, or has a start in [0, size) for each dim.
  MoveJob(const TensorView& source, const TensorView& target, const Dims& starts = {});

  // The axis along which `from` is dense, if this is a transposition that is worth tiles, or 0.
  int transposed_axis() const;

  const char* from;
  char* to;
  int64_t word;  // The size of an element.
  int64_t count;
  int rank = 0;         // At least 1.
  Axis axes[kMaxRank];  // Innermost first. Every stride of `to` is positive.
};
SAMEBITS_DECLARE_JOB(MoveJob);

struct alignas(16) Word128 {
  uint64_t halves[2];
};

// Calls function(T{}) with a type of 1, 2, 4, 8 or 16 bytes.
template <class Function>
void visit_word(int64_t bytes, const Function& function) {
  switch (bytes) {
    case 1:
      return function(uint8_t{});
    case 2:
      return function(uint16_t{});
    case 4:
      return function(uint32_t{});
    case 8:
      return function(uint64_t{});
    default:
      return function(Word128{});
  }
}

}  // namespace samebits
