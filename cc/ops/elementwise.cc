#include "samebits/ops/elementwise.h"

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

// gradient(map, grad, kept) gives the value of the result.
template <class Gradient>
Tensor backward(Context& context, const char* name, const TensorView& grad, const char* kept_name,
                const TensorView& kept, const Gradient& gradient) {
  Call call(context, name);
  call.allow_half();
  const TensorView value = call.floating(kept_name, kept);
  const TensorView weight = call.floating("grad", grad, value.shape);
  Tensor result = call.empty(value.shape);
  Map map(call, result.dtype, result.shape, result.strides);
  map.store(gradient(map, map.value(weight), map.value(value)), result);
  map.run();
  return result;
}

template <class Formula>
Map::Value by(Map& map, Map::Value grad, Map::Value kept) {
  return map.apply<Formula>(grad, kept);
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
  return backward(context, "exp_backward", grad, "result", result, by<numerics::Multiply>);
}

Tensor expm1_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward(context, "expm1_backward", grad, "input", input, [](Map& map, auto g, auto x) {
    // From the input, since y + 1 has lost its digits where x is very negative.
    return map.apply<numerics::Multiply>(g, map.apply<numerics::Exp>(x));
  });
}

Tensor tanh_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward(context, "tanh_backward", grad, "result", result, by<numerics::TanhBackward>);
}

Tensor sigmoid_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward(context, "sigmoid_backward", grad, "result", result,
                  by<numerics::SigmoidBackward>);
}

Tensor elu_backward(Context& context, const TensorView& grad, const TensorView& input,
                    double alpha) {
  return backward(context, "elu_backward", grad, "input", input, [&](Map& map, auto g, auto x) {
    using namespace numerics;
    const Map::Value slope = map.apply<Multiply>(alpha, map.apply<Exp>(x));
    return map.apply<Multiply>(g, map.apply<Where>(map.apply<Less>(0.0, x), 1.0, slope));
  });
}

Tensor log_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward(context, "log_backward", grad, "input", input, by<numerics::Divide>);
}

Tensor erf_backward(Context& context, const TensorView& grad, const TensorView& input) {
  return backward(context, "erf_backward", grad, "input", input, by<numerics::ErfBackward>);
}

Tensor sqrt_backward(Context& context, const TensorView& grad, const TensorView& result) {
  return backward(context, "sqrt_backward", grad, "result", result, [](Map& map, auto g, auto y) {
    return map.apply<numerics::Divide>(g, map.apply<numerics::Add>(y, y));
  });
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
