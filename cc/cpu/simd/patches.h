// The inner loops that convolutions have besides the product's.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/matrix.h"

namespace samebits::cpu {

// Copies between any two layouts. With no data in `from`, it writes zeros.
SAMEBITS_DECLARE_PER_ISA(template <class T> void copy_block(Matrix<const T> from, Matrix<T> to,
                                                            int64_t rows, int64_t columns));

// Part of a leaf, or a whole dot product of one group at most, for each of `count` rows and `width`
// lanes:
//   sums[i][lane] = Σ_j factors[j][lane] * values[starts[i] + steps[j] + lane]
template <class T>
struct LaneDots {
  int64_t count;
  int64_t depth;
  int64_t width;
  const T* values;
  const int64_t* starts;
  const int64_t* steps;
  Matrix<const T> factors;  // This and the sums have contiguous rows.
  Matrix<T> sums;
  bool resume;    // The chains go on from the sums. Otherwise those are not read.
  bool finish;    // This is the whole dot product: add the bias, and store the canonical NaN.
  const T* bias;  // Or none.
};

SAMEBITS_DECLARE_PER_ISA(template <class T> void multiply(const LaneDots<T>& dots));

}  // namespace samebits::cpu
