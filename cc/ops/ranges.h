// Evenly spaced values, of any integer or floating dtype. `out` is as in elementwise.h.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/scalar.h"
#include "samebits/core/tensor.h"

namespace samebits {

// How many values arange gives: exactly ceil((end - start) / step) for three integers, and else
// that in float64, but at least 1 if start lies before end. Rounding can then let `end` appear.
//
// Throws for a zero step, a step away from `end`, an argument that is not finite, or a length
// above 2^53.
SAMEBITS_API int64_t arange_length(Scalar start, Scalar end, Scalar step);

// start + i * step. It is exact in an integer dtype, which needs a whole start and step. Otherwise
// it is fma(i, step, start) in float64, rounded once. Throws if a value does not fit the dtype.
SAMEBITS_API Tensor arange(Context& context, Scalar start, Scalar end, Scalar step = 1,
                           DType dtype = DType::kFloat32, Device device = {},
                           const OptionalView& out = {});

// `steps` values from start to end, computed in float64 from the nearer end, and then rounded once
// or truncated. They hit both ends, are monotone, and are symmetric if the range is. Throws if an
// end is not finite or does not fit the dtype.
SAMEBITS_API Tensor linspace(Context& context, Scalar start, Scalar end, int64_t steps,
                             DType dtype = DType::kFloat32, Device device = {},
                             const OptionalView& out = {});

}  // namespace samebits
