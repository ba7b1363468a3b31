// Convolutions of floating tensors, in 1, 2 or 3 dims.
//
// Each element is one dot product, which docs/numerics.md gives. So it has the same bits whatever
// the memory format and the rest of the batch, and a tile with its halo gives that part of the
// whole.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// As in PyTorch. Each list has a value for each dim, or one for all.
struct ConvolutionOptions {
  Dims stride = {1};
  Dims padding = {0};
  Dims dilation = {1};
  bool transposed = false;
  Dims output_padding = {0};  // Of a transposed convolution.
  int64_t groups = 1;
};

// For input (N, C, ...), weight (F, C / groups, ...) and bias (F), the result is (N, F, ...). The
// weight of a transposed convolution is (C, F / groups, ...). No size, with its padding, may exceed
// 2^30. `out` is as in elementwise.h; channels-last strides there and in the operands are fastest.
//
//   Tensor y = convolution(context, x, weight, bias, {.stride = {2}, .padding = {1}});
SAMEBITS_API Tensor convolution(Context& context, const TensorView& input, const TensorView& weight,
                                const OptionalView& bias = {},
                                const ConvolutionOptions& options = {},
                                const OptionalView& out = {});

}  // namespace samebits
