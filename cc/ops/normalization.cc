#include "samebits/ops/normalization.h"

#include <algorithm>

#include "samebits/ops/reduction.h"
#include "samebits/ops/row_call.h"

namespace samebits {
namespace {

RowShape along(const Call& call, const Dims& shape, int64_t dim) {
  const int wrapped = wrap_dim(call.name(), dim, std::max(shape.size(), 1));
  if (shape.empty() || numel(shape) == 0) return {numel(shape), 1, 1};
  const int64_t outer = numel(shape.drop_back(shape.size() - wrapped));
  return {outer, shape[wrapped], numel(shape) / (outer * shape[wrapped])};
}

template <template <class> class Formula>
Tensor forward(Context& context, const char* name, const TensorView& input, int64_t dim,
               const OptionalView& out) {
  Call call(context, name, out);
  const RowShape rows = along(call, input.shape, dim);
  const TensorView x = call.contiguous(call.floating("input", input));
  Tensor result = call.result(x.shape);
  run_rows(call, rows, [&]<class T>(T) { return Formula<T>{x.data_as<T>(), result.data_as<T>()}; });
  return call.finish(std::move(result));
}

template <template <class> class Formula>
Tensor backward(Context& context, const char* name, const TensorView& grad,
                const TensorView& result, int64_t dim) {
  Call call(context, name);
  const RowShape rows = along(call, result.shape, dim);
  const TensorView y = call.contiguous(call.floating("result", result));
  const TensorView g = call.contiguous(call.floating("grad", grad, y.shape));
  Tensor dx = call.empty(y.shape);
  run_rows(call, rows,
           [&]<class T>(T) { return Formula<T>{g.data_as<T>(), y.data_as<T>(), dx.data_as<T>()}; });
  return dx;
}

RowShape normalized_rows(const Call& call, const Dims& shape, const Dims& normalized) {
  SAMEBITS_CHECK(!normalized.empty(), call.name(), ": normalized_shape must have at least one dim");
  SAMEBITS_CHECK(
      shape.size() >= normalized.size() &&
          std::equal(normalized.begin(), normalized.end(), shape.end() - normalized.size()),
      call.name(), ": the shape of input must end in normalized_shape ", normalized, ", got ",
      shape);
  return {numel(shape.drop_back(normalized.size())), numel(normalized), 1};
}

}  // namespace

Tensor softmax(Context& context, const TensorView& input, int64_t dim, const OptionalView& out) {
  return forward<numerics::Softmax>(context, "softmax", input, dim, out);
}

Tensor log_softmax(Context& context, const TensorView& input, int64_t dim,
                   const OptionalView& out) {
  return forward<numerics::LogSoftmax>(context, "log_softmax", input, dim, out);
}

Tensor softmax_backward(Context& context, const TensorView& grad, const TensorView& result,
                        int64_t dim) {
  return backward<numerics::SoftmaxBackward>(context, "softmax_backward", grad, result, dim);
}

Tensor log_softmax_backward(Context& context, const TensorView& grad, const TensorView& result,
                            int64_t dim) {
  return backward<numerics::LogSoftmaxBackward>(context, "log_softmax_backward", grad, result, dim);
}

Tensor layer_norm(Context& context, const TensorView& input, const Dims& normalized_shape,
                  const OptionalView& weight, const OptionalView& bias, double eps,
                  const OptionalView& out) {
  Call call(context, "layer_norm", out);
  const RowShape rows = normalized_rows(call, input.shape, normalized_shape);
  const TensorView x = call.contiguous(call.floating("input", input));
  const OptionalView w = optional_dense(call, "weight", weight, normalized_shape);
  const OptionalView b = optional_dense(call, "bias", bias, normalized_shape);
  Tensor result = call.result(x.shape);
  run_rows(call, rows, [&]<class T>(T) {
    return numerics::LayerNorm<T>{x.data_as<T>(), elements<T>(w), elements<T>(b),
                                  static_cast<T>(eps), result.data_as<T>()};
  });
  return call.finish(std::move(result));
}

LayerNormGradients layer_norm_backward(Context& context, const TensorView& grad,
                                       const TensorView& input, const Dims& normalized_shape,
                                       const OptionalView& weight, double eps, bool for_weight,
                                       bool for_bias) {
  Call call(context, "layer_norm_backward");
  const RowShape rows = normalized_rows(call, input.shape, normalized_shape);
  const TensorView x = call.contiguous(call.floating("input", input));
  const TensorView g = call.contiguous(call.floating("grad", grad, x.shape));
  const OptionalView w = optional_dense(call, "weight", weight, normalized_shape);
  const OptionalView terms = for_weight ? call.scratch(x.shape) : OptionalView();
  LayerNormGradients d;
  d.input = call.empty(x.shape);
  run_rows(call, rows, [&]<class T>(T) {
    return numerics::LayerNormBackward<T>{g.data_as<T>(),       x.data_as<T>(),
                                          elements<T>(w),       static_cast<T>(eps),
                                          d.input.data_as<T>(), elements<T>(terms)};
  });
  const auto sum_of_rows = [&](const TensorView& view) {
    const Dims shape = {rows.outer, rows.size};
    Tensor total = call.empty(normalized_shape);
    reduce_into(call, view.reshape(shape), ReducedDims(call, shape, {0}), total);
    return total;
  };
  if (terms) d.weight = sum_of_rows(*terms);
  if (for_bias) d.bias = sum_of_rows(g);
  return d;
}

}  // namespace samebits
