#include "samebits/ops/normalization.h"

#include <algorithm>

#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"
#include "samebits/ops/internal/row_call.h"

namespace samebits {
namespace {

template <template <class> class Formula>
Tensor forward(Context& context, const char* name, const TensorView& input, int64_t dim,
               const OptionalView& out) {
  Call call(context, name, out);
  call.allow_half();
  const RowShape rows = along(call, input.shape, dim);
  const TensorView x = call.contiguous(call.floating("input", input));
  Tensor result = call.result(x.shape);
  run_rows(call, rows, [&]<class T>(T, Pieces& piece) {
    return Formula<T>{piece.read<T>(x), piece.write<T>(result)};
  });
  return call.finish(std::move(result));
}

template <template <class> class Formula>
Tensor backward(Context& context, const char* name, const TensorView& grad,
                const TensorView& result, int64_t dim) {
  Call call(context, name);
  call.allow_half();
  const RowShape rows = along(call, result.shape, dim);
  const TensorView y = call.contiguous(call.floating("result", result));
  const TensorView g = call.contiguous(call.floating("grad", grad, y.shape));
  Tensor dx = call.empty(y.shape);
  run_rows(call, rows, [&]<class T>(T, Pieces& piece) {
    return Formula<T>{piece.read<T>(g), piece.read<T>(y), piece.write<T>(dx)};
  });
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

Dims moments_shape(Dims shape, const Dims& normalized) {
  std::fill(shape.end() - normalized.size(), shape.end(), 1);
  return shape;
}

LayerNormResults normalize(Call& call, const TensorView& input, const Dims& normalized_shape,
                           const OptionalView& weight, const OptionalView& bias, double eps,
                           bool moments) {
  call.allow_half();
  const RowShape rows = normalized_rows(call, input.shape, normalized_shape);
  const TensorView x = call.contiguous(call.floating("input", input));
  const OptionalView w = optional_dense(call, "weight", weight, normalized_shape);
  const OptionalView b = optional_dense(call, "bias", bias, normalized_shape);
  LayerNormResults y;
  y.result = call.result(x.shape);
  if (moments) {
    for (Tensor* moment : {&y.mean, &y.scale}) {
      *moment = call.empty(moments_shape(x.shape, normalized_shape), call.dtype());
      if (rows.size == 0) call.zero(*moment);
    }
  }
  run_rows(call, rows, [&]<class T>(T, Pieces& piece) {
    return numerics::LayerNorm<T>{piece.read<T>(x),         elements<T>(w),
                                  elements<T>(b),           static_cast<T>(eps),
                                  piece.write<T>(y.result), piece.by_row<T>(y.mean),
                                  piece.by_row<T>(y.scale)};
  });
  y.result = call.finish(std::move(y.result));
  return y;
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
  return normalize(call, input, normalized_shape, weight, bias, eps, /*moments=*/false).result;
}

LayerNormResults layer_norm_with_moments(Context& context, const TensorView& input,
                                         const Dims& normalized_shape, const OptionalView& weight,
                                         const OptionalView& bias, double eps) {
  Call call(context, "layer_norm");
  return normalize(call, input, normalized_shape, weight, bias, eps, /*moments=*/true);
}

LayerNormGradients layer_norm_backward(Context& context, const TensorView& grad,
                                       const TensorView& input, const Dims& normalized_shape,
                                       const OptionalView& weight, double eps, bool for_weight,
                                       bool for_bias) {
  return layer_norm_backward(context, grad, input, normalized_shape, weight, eps, {}, {},
                             for_weight, for_bias);
}

LayerNormGradients layer_norm_backward(Context& context, const TensorView& grad,
                                       const TensorView& input, const Dims& normalized_shape,
                                       const OptionalView& weight, double eps,
                                       const OptionalView& mean, const OptionalView& scale,
                                       bool for_weight, bool for_bias) {
  Call call(context, "layer_norm_backward");
  call.allow_half();
  RowShape rows = normalized_rows(call, input.shape, normalized_shape);
  const TensorView x = call.contiguous(call.floating("input", input));
  const TensorView g = call.contiguous(call.floating("grad", grad, x.shape));
  const OptionalView w = optional_dense(call, "weight", weight, normalized_shape);
  const Dims moments = moments_shape(x.shape, normalized_shape);
  const OptionalView means = optional_dense(call, "mean", mean, moments);
  const OptionalView scales = optional_dense(call, "scale", scale, moments);
  // On the CPU, the first stage of the sums over rows is taken on the way, while a row is in cache.
  // A GPU would have too few lanes to fill it.
  rows.by_lane = !call.device().is_cuda() && rows.outer >= int64_t{2} * numerics::kSumLanes &&
                 (for_weight || for_bias);
  const Dims kept = rows.by_lane
                        ? Dims{numerics::count_blocks(rows.outer), numerics::kSumLanes, rows.size}
                        : Dims{rows.outer, rows.size};
  const auto terms_for = [&](bool wanted) {
    OptionalView terms = wanted ? call.scratch(kept) : OptionalView();
    if (terms && rows.by_lane) call.zero(*terms);
    return terms;
  };
  const OptionalView weight_terms = terms_for(for_weight);
  const OptionalView bias_terms = terms_for(for_bias && rows.by_lane);

  LayerNormGradients d;
  d.input = call.empty(x.shape);
  run_rows(call, rows, [&]<class T>(T, Pieces& piece) {
    const auto part = [&](const OptionalView& terms) {
      if (!terms || !rows.by_lane) return piece.write<T>(terms);
      return terms->select(0, piece.first() / numerics::kSumBlock).template data_as<T>();
    };
    return numerics::LayerNormBackward<T>{.grad = piece.read<T>(g),
                                          .input = piece.read<T>(x),
                                          .weight = elements<T>(w),
                                          .eps = static_cast<T>(eps),
                                          .means = piece.by_row<T>(means),
                                          .scales = piece.by_row<T>(scales),
                                          .out = piece.write<T>(d.input),
                                          .weight_terms = part(weight_terms),
                                          .bias_terms = part(bias_terms),
                                          .by_lane = rows.by_lane};
  });

  const auto sum_of_rows = [&](TensorView terms) {
    if (rows.by_lane) {
      const TensorView blocks = call.scratch(kept.without(1));
      reduce_into(call, terms, ReducedDims(call, kept, {1}), blocks);
      terms = blocks;
    }
    Tensor total = call.empty(normalized_shape, weight.value_or(input).dtype);
    reduce_into(call, terms, ReducedDims(call, terms.shape, {0}), total);
    return total;
  };
  if (weight_terms) d.weight = sum_of_rows(*weight_terms);
  if (for_bias) d.bias = sum_of_rows(bias_terms ? *bias_terms : g.reshape(kept));
  return d;
}

void declare_normalization(Primitives& all) {
  const std::string along = "(Tensor input, int dim, Tensor? out) -> Tensor";
  const std::string from_result = "_backward(Tensor grad, Tensor result, int dim) -> Tensor";
  all.declare({"softmax" + along, "new(input)"}, softmax);
  all.declare({"log_softmax" + along, "new(input)"}, log_softmax);
  all.declare({"softmax" + from_result, "new(grad)"}, softmax_backward);
  all.declare({"log_softmax" + from_result, "new(grad)"}, log_softmax_backward);

  const std::string rows = "Tensor input, SymInt[] normalized_shape, Tensor? weight, ";
  const std::string wanted = ", bool for_weight, bool for_bias) -> (Tensor, Tensor, Tensor)";
  const std::string gradients =
      "each = new(input if weight is None else weight, normalized_shape); new(input), each if "
      "for_weight else None, new(each) if for_bias else None";
  all.declare(
      {"layer_norm(" + rows + "Tensor? bias, float eps, Tensor? out) -> Tensor", "new(input)"},
      layer_norm);
  all.declare(
      {"layer_norm_backward(Tensor grad, " + rows + "float eps" + wanted, gradients},
      +[](Context& context, View grad, View input, const Dims& shape, Optional weight, double eps,
          bool for_weight, bool for_bias) {
        const auto d =
            layer_norm_backward(context, grad, input, shape, weight, eps, for_weight, for_bias);
        return pack(d.input, d.weight, d.bias);
      });

  // These two pass each row's moments from forward to backward, as torch does.
  all.declare(
      {"_layer_norm(" + rows + "Tensor? bias, float eps) -> (Tensor, Tensor, Tensor)",
       "moments = reduced(input.shape, range(-len(normalized_shape), 0), True); new(input), "
       "new(input, moments, arithmetic(input)), new(input, moments, arithmetic(input))"},
      +[](Context& context, View input, const Dims& shape, Optional weight, Optional bias,
          double eps) {
        const auto y = layer_norm_with_moments(context, input, shape, weight, bias, eps);
        return pack(y.result, y.mean, y.scale);
      });
  all.declare(
      {"_layer_norm_backward(Tensor grad, Tensor input, SymInt[] normalized_shape, Tensor mean, "
       "Tensor scale, Tensor? weight" +
           wanted,
       gradients},
      +[](Context& context, View grad, View input, const Dims& shape, View mean, View scale,
          Optional weight, bool for_weight, bool for_bias) {
        const auto d = layer_norm_backward(context, grad, input, shape, weight, /*eps=*/0, mean,
                                           scale, for_weight, for_bias);
        return pack(d.input, d.weight, d.bias);
      });
}

}  // namespace samebits
