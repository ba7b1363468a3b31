// Sums of floating tensors, in one fixed order that docs/numerics.md gives. It depends on
// the row-major position within the reduced dims alone: not on the other dims, on the strides or on
// trailing zeros. `out` is as in elementwise.h.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// Over `dims`, or over every dim if there are none. `keepdim` leaves those dims in, with size 1.
SAMEBITS_API Tensor sum(Context& context, const TensorView& input, const Dims& dims = {},
                        bool keepdim = false, const OptionalView& out = {});

// The sum, divided by its number of terms.
SAMEBITS_API Tensor mean(Context& context, const TensorView& input, const Dims& dims = {},
                         bool keepdim = false, const OptionalView& out = {});

// sum(|x|^p)^(1/p) for p > 0, and the largest |x| for an infinite p. It is right wherever it fits
// the dtype, even if the powers do not.
SAMEBITS_API Tensor norm(Context& context, const TensorView& input, double p = 2,
                         const Dims& dims = {}, bool keepdim = false);

}  // namespace samebits
