// Comparing two tensors on one device. They may have any two dtypes, and neither is rounded.
#pragma once

#include <cstdint>
#include <optional>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// a is close to b if a = b, or if both are finite and |a - b| <= atol + rtol * |b|.
//
// Floats of up to 32 bits are judged in float32, and all else in float64. The difference of two
// integers is exact, and no overflow changes an answer.
struct Tolerance {
  double rtol = 1e-5;      // Neither negative nor NaN,
  double atol = 1e-8;      // and nor is this.
  bool equal_nan = false;  // Whether two NaNs are close.
};

// A bool for each pair of elements, after broadcasting.
SAMEBITS_API Tensor isclose(Context& context, const TensorView& input, const TensorView& other,
                            const Tolerance& tolerance = {});

// Whether all pairs are close. It stops at a mismatch. On a GPU it waits for the stream.
SAMEBITS_API bool allclose(Context& context, const TensorView& input, const TensorView& other,
                           const Tolerance& tolerance = {});

// A summary of the elements that differ. A NaN is infinitely far from a number, and at no distance
// from another NaN.
struct Comparison {
  int64_t count = 0;
  Dims first;           // The index of the first in row-major order.
  Dims worst;           // That of the first with the largest absolute distance.
  double absolute = 0;  // The largest |actual - expected|.
  double relative = 0;  // The largest |actual - expected| / |expected|.
  // The most steps through the dtype's values, if both have one dtype. UINT64_MAX from a NaN.
  std::optional<uint64_t> ulps;
};

// Compares tensors of one shape. With a tolerance, elements differ if they are not close. Without,
// they differ if their bits do, or for two dtypes if their values do. On a GPU it waits.
SAMEBITS_API Comparison compare(Context& context, const TensorView& actual,
                                const TensorView& expected,
                                const std::optional<Tolerance>& tolerance = {});

}  // namespace samebits
