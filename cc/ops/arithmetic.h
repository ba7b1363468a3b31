// Plain arithmetic on floating tensors, rounded to nearest whatever the caller's mode.
// `out` is as in elementwise.h.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// The two shapes broadcast.
SAMEBITS_API Tensor add(Context& context, const TensorView& input, const TensorView& other,
                        const OptionalView& out = {});
SAMEBITS_API Tensor multiply(Context& context, const TensorView& input, const TensorView& other,
                             const OptionalView& out = {});
SAMEBITS_API Tensor divide(Context& context, const TensorView& input, const TensorView& other,
                           const OptionalView& out = {});

// input / count, with the count first rounded to the dtype.
SAMEBITS_API Tensor divide_by_count(Context& context, const TensorView& input, int64_t count,
                                    const OptionalView& out = {});

// The factor that clips a gradient: limit / (norm + guard), or 1 if that is larger.
SAMEBITS_API Tensor clip_scale(Context& context, const TensorView& norm, double limit,
                               double guard);

// An int64 or floating tensor, rounded once to a floating dtype.
SAMEBITS_API Tensor cast(Context& context, const TensorView& input, DType dtype);

}  // namespace samebits
