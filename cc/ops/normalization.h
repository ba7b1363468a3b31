// Softmax and layer norm of floating tensors. A row's result has the same bits whatever
// the other rows are. `out` is as in elementwise.h.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// e^x / sum(e^x) along `dim`, and its logarithm. A row with a NaN, with +inf or with only -inf
// gives NaNs.
SAMEBITS_API Tensor softmax(Context& context, const TensorView& input, int64_t dim,
                            const OptionalView& out = {});
SAMEBITS_API Tensor log_softmax(Context& context, const TensorView& input, int64_t dim,
                                const OptionalView& out = {});

// The gradient of the input, from that of the result.
SAMEBITS_API Tensor softmax_backward(Context& context, const TensorView& grad,
                                     const TensorView& result, int64_t dim);
SAMEBITS_API Tensor log_softmax_backward(Context& context, const TensorView& grad,
                                         const TensorView& result, int64_t dim);

// (x - mean) / sqrt(variance + eps) * weight + bias over the last dims, which must be
// `normalized_shape`. So must the shapes of `weight` and `bias`. The variance is the biased one.
// Beside an input in half precision, `weight` and `bias` may be float32.
SAMEBITS_API Tensor layer_norm(Context& context, const TensorView& input,
                               const Dims& normalized_shape, const OptionalView& weight = {},
                               const OptionalView& bias = {}, double eps = 1e-5,
                               const OptionalView& out = {});

struct LayerNormResults {
  Tensor result;
  Tensor mean;   // Of each row, with the normalized dims of size 1.
  Tensor scale;  // 1 / sqrt(variance + eps), likewise.
};

// Internal.
LayerNormResults layer_norm_with_moments(Context& context, const TensorView& input,
                                         const Dims& normalized_shape, const OptionalView& weight,
                                         const OptionalView& bias, double eps);

struct LayerNormGradients {
  Tensor input;
  Tensor weight;  // Undefined unless asked for. Both have the dtype of any weight.
  Tensor bias;
};

SAMEBITS_API LayerNormGradients layer_norm_backward(Context& context, const TensorView& grad,
                                                    const TensorView& input,
                                                    const Dims& normalized_shape,
                                                    const OptionalView& weight, double eps,
                                                    bool for_weight, bool for_bias);

// Internal. Both moments of LayerNormResults, if given, take the place of `eps`.
LayerNormGradients layer_norm_backward(Context& context, const TensorView& grad,
                                       const TensorView& input, const Dims& normalized_shape,
                                       const OptionalView& weight, double eps,
                                       const OptionalView& mean, const OptionalView& scale,
                                       bool for_weight, bool for_bias);

}  // namespace samebits
