#include "samebits/ops/recurrent.h"

#include "samebits/ops/internal/layer.h"

namespace samebits {

RecurrentResult lltm_cell(Context& context, const TensorView& input, const TensorView& weights,
                          const TensorView& bias, const State& state, bool for_backward) {
  Call call(context, "lltm_cell");
  const TensorView x = call.floating("input", input);
  call.check_rank("input", x, 2, "(batch, features)");
  return Layer(call, weights, bias)
      .forward(call, x, state, {"old_h", "old_cell"}, {}, for_backward);
}

RecurrentResult lltm(Context& context, const TensorView& input, const TensorView& weights,
                     const TensorView& bias, const State& state, const SequenceLayout& layout,
                     bool for_backward) {
  Call call(context, "lltm");
  const TensorView x = call.floating("input", input);
  if (!layout.batch_sizes) call.check_rank("input", x, 3, "(steps, batch, features)");
  return Layer(call, weights, bias).forward(call, x, state, {"h0", "c0"}, layout, for_backward);
}

LltmGradients lltm_backward(Context& context, const ResultGradients& grad, const TensorView& saved,
                            const TensorView& input, const TensorView& weights,
                            const TensorView& bias, const SequenceLayout& layout, Wanted wanted) {
  Call call(context, "lltm_backward");
  const TensorView x = call.floating("input", input);
  const Layer layer(call, weights, bias);
  Tensor d_weights;
  Tensor d_bias;
  WeightDestinations to;
  if (wanted.weights) {
    d_weights = call.empty(weights.shape);
    d_bias = call.empty(bias.shape);
    to = {d_weights.narrow(1, layer.units(), layer.features()),
          d_weights.narrow(1, 0, layer.units()), d_bias};
  }
  auto [d_input, d_h, d_c] = layer.backward(call, grad, saved, x, layout, wanted.input,
                                            std::span(&to, wanted.weights ? 1 : 0));
  return {d_input, d_h, d_c, d_weights, d_bias};
}

RecurrentResult rnn(Context& context, Cell cell, const TensorView& input,
                    std::span<const RnnWeights> directions, const State& state,
                    const SequenceLayout& layout, bool for_backward) {
  Call call(context, cell == Cell::kGru ? "gru" : "lstm");
  const TensorView x = call.floating("input", input);
  return Layer(call, cell, directions).forward(call, x, state, {"h0", "c0"}, layout, for_backward);
}

RnnGradients rnn_backward(Context& context, Cell cell, const ResultGradients& grad,
                          const TensorView& saved, const TensorView& input,
                          std::span<const RnnWeights> directions, const SequenceLayout& layout,
                          Wanted wanted) {
  Call call(context, cell == Cell::kGru ? "gru_backward" : "lstm_backward");
  const TensorView x = call.floating("input", input);
  const Layer layer(call, cell, directions);
  RnnGradients result;
  std::array<WeightDestinations, 2> to;
  const size_t count = wanted.weights ? directions.size() : 0;
  for (size_t d = 0; d < count; ++d) {
    const RnnWeights& w = directions[d];
    const WeightDestinations given = {w.weight_ih, w.weight_hh, w.bias_ih, w.bias_hh, w.weight_hr};
    for (size_t i = 0; i < given.size(); ++i) {
      if (const OptionalView& view = given[i])
        to[d][i] = result.weights[d][i] = call.empty(view->shape);
    }
  }
  auto [d_input, d_h, d_c] =
      layer.backward(call, grad, saved, x, layout, wanted.input, std::span(to.data(), count));
  result.input = std::move(d_input);
  result.h = std::move(d_h);
  result.c = std::move(d_c);
  return result;
}

}  // namespace samebits
