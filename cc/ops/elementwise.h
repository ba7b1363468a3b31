// Elementwise functions of floating tensors.
//
// Like every operator, each returns a new row-major tensor on its input's device. Given `out`, of
// the result's shape and dtype, it writes there instead and returns a view of it. `out` may have
// any strides, and may overlap the inputs.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// e^x, within 1.5 ULP.
SAMEBITS_API Tensor exp(Context& context, const TensorView& input, const OptionalView& out = {});

// e^x - 1, within 1.5 ULP.
SAMEBITS_API Tensor expm1(Context& context, const TensorView& input, const OptionalView& out = {});

// tanh x, within 2.5 ULP.
SAMEBITS_API Tensor tanh(Context& context, const TensorView& input, const OptionalView& out = {});

// 1 / (1 + e^-x), within 2.5 ULP.
SAMEBITS_API Tensor sigmoid(Context& context, const TensorView& input,
                            const OptionalView& out = {});

// x where x > 0, and alpha * expm1(x) elsewhere. `alpha` is first rounded to the dtype.
SAMEBITS_API Tensor elu(Context& context, const TensorView& input, double alpha = 1,
                        const OptionalView& out = {});

// The natural logarithm, within 1.5 ULP.
SAMEBITS_API Tensor log(Context& context, const TensorView& input, const OptionalView& out = {});

// The error function, within 2.5 ULP.
SAMEBITS_API Tensor erf(Context& context, const TensorView& input, const OptionalView& out = {});

// The square root, correctly rounded.
SAMEBITS_API Tensor sqrt(Context& context, const TensorView& input, const OptionalView& out = {});

// The gradient of a function's input, from the gradient of its result and either its input or its
// result, as the parameter's name says.
SAMEBITS_API Tensor exp_backward(Context& context, const TensorView& grad,
                                 const TensorView& result);
SAMEBITS_API Tensor expm1_backward(Context& context, const TensorView& grad,
                                   const TensorView& input);
SAMEBITS_API Tensor tanh_backward(Context& context, const TensorView& grad,
                                  const TensorView& result);
SAMEBITS_API Tensor sigmoid_backward(Context& context, const TensorView& grad,
                                     const TensorView& result);
SAMEBITS_API Tensor elu_backward(Context& context, const TensorView& grad, const TensorView& input,
                                 double alpha = 1);
SAMEBITS_API Tensor log_backward(Context& context, const TensorView& grad, const TensorView& input);
SAMEBITS_API Tensor erf_backward(Context& context, const TensorView& grad, const TensorView& input);
SAMEBITS_API Tensor sqrt_backward(Context& context, const TensorView& grad,
                                  const TensorView& result);

}  // namespace samebits
