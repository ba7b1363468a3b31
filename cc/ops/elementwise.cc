#include "samebits/ops/elementwise.h"

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/unary.h"

namespace samebits {
namespace {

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

Tensor log(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Log>(context, "log", input, out);
}

Tensor erf(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Erf>(context, "erf", input, out);
}

Tensor sqrt(Context& context, const TensorView& input, const OptionalView& out) {
  return unary<numerics::Sqrt>(context, "sqrt", input, out);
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

Tensor log_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward<numerics::Divide>(context, "log_backward", grad, "input", input);
}

Tensor erf_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward<numerics::ErfBackward>(context, "erf_backward", grad, "input", input);
}

Tensor sqrt_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward<numerics::SqrtBackward>(context, "sqrt_backward", grad, "result", result);
}

void declare_elementwise(Primitives& all) {
  // `kept` is what the derivative is computed from.
  const auto declare = [&](const std::string& name, const std::string& kept, auto forward,
                           auto backward, const std::string& scalars = "") {
    all.declare({name + "(Tensor input" + scalars + ", Tensor? out) -> Tensor", "new(input)"},
                forward);
    all.declare(
        {name + "_backward(Tensor grad, Tensor " + kept + scalars + ") -> Tensor", "new(grad)"},
        backward);
  };
  declare("exp", "result", exp, exp_backward);
  declare("expm1", "input", expm1, expm1_backward);
  declare("tanh", "result", tanh, tanh_backward);
  declare("sigmoid", "result", sigmoid, sigmoid_backward);
  declare("elu", "input", elu, elu_backward, ", float alpha");
  declare("log", "input", log, log_backward);
  declare("erf", "input", erf, erf_backward);
  declare("sqrt", "result", sqrt, sqrt_backward);
}

}  // namespace samebits
