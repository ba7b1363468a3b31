// Matrix products, as the CUDA kernels share them.
#pragma once

#include <cstdint>

#include "samebits/kernels/matmul.h"

namespace samebits::cuda {

struct Product {
  // Adds the bias to one complete sum, and stores it.
  template <class T>
  SAMEBITS_INLINE void finish(int64_t pair, int64_t row, int64_t column, T sum) const {
    if (job.bias != nullptr) sum = sum + load_stored<T>(job.bias, job.result, column);
    store_stored(numerics::canonical(sum), job.out, job.result,
                 (pair * out_rows + row) * job.out_stride + column);
  }

  MatmulJob job;
  bool is_a_plain = false;   // Whether the storage of the job's operands is that of b alone.
  int64_t out_rows = job.m;  // From one pair's result to the next.
  // Block y covers this much of k, and writes the yth of a stack of results.
  int64_t span = job.k;
};

void multiply(Context& context, const Product& product);

// For a product with at most kThin rows, or as few columns.
inline constexpr int kThin = 8;
void multiply_thin(const Context& context, const Product& product, int64_t spans);

}  // namespace samebits::cuda
