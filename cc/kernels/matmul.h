// Matrix products, in the order of numerics/dot.h.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/storage.h"

namespace samebits {

// out = a b + bias for each of `batch` pairs, with a (m, k) and b (k, n). Only k may be zero.
struct MatmulJob {
  DType dtype = DType::kFloat32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix<const void> a;
  Matrix<const void> b;        // On the CPU, its elements need not be aligned.
  const void* bias = nullptr;  // n contiguous values, or none.
  void* out = nullptr;         // batch * m rows of n contiguous values.
  int64_t out_stride = 0;
  int64_t batch = 1;
  Layout a_batch = {};  // Where each a starts.
  Layout b_batch = {};
  Storage operands = Storage::kPlain;  // Of a and b.
  Storage result = Storage::kPlain;    // Of the bias and out. It is plain, or as the operands.
  // Instead of b, on the CPU and for one plain pair: the panels of ops/internal/packed.h.
  const void* packed_b = nullptr;
};
SAMEBITS_DECLARE_JOB(MatmulJob);

}  // namespace samebits
