// Reductions, in the order of numerics/sum.h.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"

namespace samebits {

// Reduces each block along the middle dim of a non-empty (outer, size, inner) tensor, which gives a
// row-major (outer, blocks, inner). If inner > 1, the input is contiguous.
struct ReduceJob {
  int reduction = 0;  // In numerics::Reductions.
  DType dtype = DType::kFloat32;
  int64_t outer = 0;
  int64_t size = 0;
  int64_t inner = 1;
  Strided input;
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(ReduceJob);

}  // namespace samebits
