#include "samebits/ops/elementwise.h"

#include "samebits/ops/call.h"

namespace samebits {
namespace {

template <class Formula, class... Scalars>
Tensor unary(Context& context, const char* name, const TensorView& input, const OptionalView& out,
             Scalars... scalars) {
  Call call(context, name, out);
  const TensorView x = call.floating("input", input);
  Tensor result = call.result(x.shape);
  call.map<Formula>(result, {x}, {scalars...});
  return call.finish(std::move(result));
}

template <class Formula, class... Scalars>
Tensor backward(Context& context, const char* name, const TensorView& grad, const char* kept_name,
                const TensorView& kept, Scalars... scalars) {
  Call call(context, name);
  const TensorView value = call.floating(kept_name, kept);
  const TensorView weight = call.floating("grad", grad, value.shape);
  Tensor result = call.empty(value.shape);
  call.map<Formula>(result, {weight, value}, {scalars...});
  return result;
}

}  // namespace

Tensor exp(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Exp>(context, "exp", input, out);
}

Tensor expm1(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Expm1>(context, "expm1", input, out);
}

Tensor tanh(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Tanh>(context, "tanh", input, out);
}

Tensor sigmoid(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Sigmoid>(context, "sigmoid", input, out);
}

Tensor elu(Context& context, const TensorView& input, double alpha, const OptionalView& out) {
  return unary<numerics::Elu>(context, "elu", input, out, alpha);
}

Tensor exp_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward<numerics::Multiply>(context, "exp_backward", grad, "result", result);
}

Tensor expm1_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward<numerics::Expm1Backward>(context, "expm1_backward", grad, "input", input);
}

Tensor tanh_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward<numerics::TanhBackward>(context, "tanh_backward", grad, "result", result);
}

Tensor sigmoid_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward<numerics::SigmoidBackward>(context, "sigmoid_backward", grad, "result", result);
}

Tensor elu_backward(Context& context, const TensorView& grad, const TensorView& input,
                    double alpha) {
  return backward<numerics::EluBackward>(context, "elu_backward", grad, "input", input, alpha);
}

}  // namespace samebits
