#include "samebits/ops/recurrent.h"

#include "samebits/ops/internal/layer.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {

RecurrentResult lltm_cell(Context& context, const TensorView& input, const TensorView& weights,
                          const TensorView& bias, const State& state, bool for_backward) {
  Call call(context, "lltm_cell");
  call.widen_half();
  const TensorView x = call.floating("input", input);
  call.check_rank("input", x, 2, "(batch, features)");
  return Layer(call, weights, bias)
      .forward(call, x, state, {"old_h", "old_cell"}, {}, for_backward);
}

RecurrentResult lltm(Context& context, const TensorView& input, const TensorView& weights,
                     const TensorView& bias, const State& state, const SequenceLayout& layout,
                     bool for_backward) {
  Call call(context, "lltm");
  call.widen_half();
  const TensorView x = call.floating("input", input);
  if (!layout.batch_sizes) call.check_rank("input", x, 3, "(steps, batch, features)");
  return Layer(call, weights, bias).forward(call, x, state, {"h0", "c0"}, layout, for_backward);
}

LltmGradients lltm_backward(Context& context, const ResultGradients& grad, const TensorView& saved,
                            const TensorView& input, const TensorView& weights,
                            const TensorView& bias, const SequenceLayout& layout, Wanted wanted) {
  Call call(context, "lltm_backward");
  call.widen_half();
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
  return {d_input, d_h, d_c, call.rounded(d_weights), call.rounded(d_bias)};
}

RecurrentResult rnn(Context& context, Cell cell, const TensorView& input,
                    std::span<const RnnWeights> directions, const State& state,
                    const SequenceLayout& layout, bool for_backward) {
  Call call(context, cell == Cell::kGru ? "gru" : "lstm");
  call.widen_half();
  const TensorView x = call.floating("input", input);
  return Layer(call, cell, directions).forward(call, x, state, {"h0", "c0"}, layout, for_backward);
}

RnnGradients rnn_backward(Context& context, Cell cell, const ResultGradients& grad,
                          const TensorView& saved, const TensorView& input,
                          std::span<const RnnWeights> directions, const SequenceLayout& layout,
                          Wanted wanted) {
  Call call(context, cell == Cell::kGru ? "gru_backward" : "lstm_backward");
  call.widen_half();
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
  for (auto& direction : result.weights) {
    for (Tensor& each : direction) each = call.rounded(std::move(each));
  }
  result.input = std::move(d_input);
  result.h = std::move(d_h);
  result.c = std::move(d_c);
  return result;
}

namespace {

Values flatten(RecurrentResult r) {
  return pack(std::move(r.output), std::move(r.h), std::move(r.c), std::move(r.saved));
}

Values flat_lltm_cell(Context& context, View input, View old_h, View old_cell, View weights,
                      View bias, bool keep) {
  return flatten(lltm_cell(context, input, weights, bias, {old_h, old_cell}, keep));
}

Values flat_lltm(Context& context, View input, Optional h0, Optional c0, View weights, View bias,
                 Optional lengths, Optional batch_sizes, Optional unsorted_indices,
                 bool batch_first, bool keep) {
  return flatten(lltm(context, input, weights, bias, {h0, c0},
                      {batch_first, lengths, batch_sizes, unsorted_indices}, keep));
}

Values flat_lltm_backward(Context& context, Optional grad_output, Optional grad_h, Optional grad_c,
                          View saved, bool for_input, bool for_weights, View input, View weights,
                          View bias, Optional lengths, Optional batch_sizes,
                          Optional unsorted_indices, bool batch_first) {
  const LltmGradients d = lltm_backward(
      context, {grad_output, {grad_h, grad_c}}, saved, input, weights, bias,
      {batch_first, lengths, batch_sizes, unsorted_indices}, {for_input, for_weights});
  return pack(d.input, d.h, d.c, d.weights, d.bias);
}

class Directions {
 public:
  Directions(const RnnWeights& forward, Optional ih, Optional hh, Optional bias_ih,
             Optional bias_hh, Optional hr)
      : weights_{forward}, count_(ih ? 2 : 1) {
    SAMEBITS_CHECK(ih ? hh.has_value() : !(hh || bias_ih || bias_hh || hr),
                   "a second direction needs both weight_ih_reverse and weight_hh_reverse");
    if (ih && hh) weights_[1] = {*ih, *hh, bias_ih, bias_hh, hr};
  }

  std::span<const RnnWeights> all() const { return {weights_.data(), count_}; }

 private:
  std::array<RnnWeights, 2> weights_;
  size_t count_;
};

template <Cell kCell>
Values flat_rnn(Context& context, View input, Optional h0, Optional c0, View w0, View w1,
                Optional w2, Optional w3, Optional w4, Optional r0, Optional r1, Optional r2,
                Optional r3, Optional r4, Optional lengths, Optional batch_sizes,
                Optional unsorted_indices, bool batch_first, bool keep) {
  const Directions directions({w0, w1, w2, w3, w4}, r0, r1, r2, r3, r4);
  return flatten(rnn(context, kCell, input, directions.all(), {h0, c0},
                     {batch_first, lengths, batch_sizes, unsorted_indices}, keep));
}

template <Cell kCell>
Values flat_rnn_backward(Context& context, Optional grad_output, Optional grad_h, Optional grad_c,
                         View saved, bool for_input, bool for_weights, View input, View w0, View w1,
                         Optional w2, Optional w3, Optional w4, Optional r0, Optional r1,
                         Optional r2, Optional r3, Optional r4, Optional lengths,
                         Optional batch_sizes, Optional unsorted_indices, bool batch_first) {
  const Directions directions({w0, w1, w2, w3, w4}, r0, r1, r2, r3, r4);
  const RnnGradients d =
      rnn_backward(context, kCell, {grad_output, {grad_h, grad_c}}, saved, input, directions.all(),
                   {batch_first, lengths, batch_sizes, unsorted_indices}, {for_input, for_weights});
  const auto& [w, r] = d.weights;
  return pack(d.input, d.h, d.c, w[0], w[1], w[2], w[3], w[4], r[0], r[1], r[2], r[3], r[4]);
}

// The assignments of a rule for the results, given those of `hidden`, `width`, `directions` and
// `projected`. One row of `saved` is laid out as in kernels/recurrent.h.
std::string shapes_of(numerics::CellTraits traits, const std::string& sizes) {
  return "gates, values = " + std::to_string(traits.gates) + ", " + std::to_string(traits.saved) +
         "; " + sizes +
         "is_step = input.dim() == 2 and batch_sizes is None; "
         "batch = sequences(input, batch_sizes, unsorted_indices, batch_first); "
         "state = [batch] if is_step or not stacked else [directions, batch]; "
         "output = None if is_step else new(input, [*input.shape[:-1], directions * width]); "
         "h, c = new(input, [*state, width]), new(input, [*state, hidden]) if has_c else None; "
         "kept = [directions, prod(input.shape[:-1]), values * hidden + width + projected]; ";
}

}  // namespace

void declare_recurrent(Primitives& all) {
  const std::string layout =
      ", Tensor? lengths, Tensor? batch_sizes, Tensor? unsorted_indices, bool batch_first";
  const std::string keep = ", bool keep) -> (Tensor, Tensor, Tensor, Tensor)";
  const std::string forward = "output, h, c, new(input, kept, arithmetic(input)) if keep else None";
  const auto declare = [&](const std::string& name, std::initializer_list<std::string> weights,
                           const std::string& shapes, auto front, auto front_of_backward) {
    std::string parameters;
    std::string gradients = "new(input) if for_input else None, h, c";
    std::string returned = "Tensor, Tensor, Tensor";
    for (const std::string& weight : weights) {
      parameters += ", " + weight;
      gradients += ", new(" + weight.substr(weight.find(' ') + 1) + ") if for_weights else None";
      returned += ", Tensor";
    }
    all.declare({name + "(Tensor input, Tensor? h0, Tensor? c0" + parameters + layout + keep,
                 shapes + forward},
                front);
    all.declare({name +
                     "_backward(Tensor? grad_output, Tensor? grad_h, Tensor? grad_c, Tensor saved, "
                     "bool for_input, bool for_weights, Tensor input" +
                     parameters + layout + ") -> (" + returned + ")",
                 shapes + gradients},
                front_of_backward);
  };

  const std::string lltm = shapes_of(numerics::Lltm::kTraits,
                                     "hidden = width = weights.shape[0] // gates; directions, "
                                     "projected, stacked, has_c = 1, 0, False, True; ");
  all.declare(
      {"lltm_cell(Tensor input, Tensor old_h, Tensor old_cell, Tensor weights, Tensor bias" + keep,
       "batch_sizes = unsorted_indices = batch_first = None; " + lltm + forward},
      flat_lltm_cell);
  declare("lltm", {"Tensor weights", "Tensor bias"}, lltm, flat_lltm, flat_lltm_backward);

  const std::initializer_list<std::string> weights = {
      "Tensor weight_ih",          "Tensor weight_hh",        "Tensor? bias_ih",
      "Tensor? bias_hh",           "Tensor? weight_hr",       "Tensor? weight_ih_reverse",
      "Tensor? weight_hh_reverse", "Tensor? bias_ih_reverse", "Tensor? bias_hh_reverse",
      "Tensor? weight_hr_reverse"};
  const std::string sizes =
      "hidden, width, stacked = weight_ih.shape[0] // gates, weight_hh.shape[1], True; "
      "directions = 1 if weight_ih_reverse is None else 2; "
      "projected = 0 if weight_hr is None else hidden; ";
  declare("lstm", weights, shapes_of(numerics::Lstm::kTraits, sizes + "has_c = True; "),
          flat_rnn<Cell::kLstm>, flat_rnn_backward<Cell::kLstm>);
  declare("gru", weights, shapes_of(numerics::Gru::kTraits, sizes + "has_c = False; "),
          flat_rnn<Cell::kGru>, flat_rnn_backward<Cell::kGru>);
}

}  // namespace samebits
