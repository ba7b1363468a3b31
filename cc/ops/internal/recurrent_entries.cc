#include "samebits/ops/internal/recurrent_entries.h"

#include "samebits/ops/internal/entry.h"
#include "samebits/ops/recurrent.h"

namespace samebits {
namespace {

Values flatten(RecurrentResult r) {
  return pack(std::move(r.output), std::move(r.h), std::move(r.c), std::move(r.saved));
}

Values lltm_cell_entry(Context& context, View input, View old_h, View old_cell, View weights,
                       View bias, bool keep) {
  return flatten(lltm_cell(context, input, weights, bias, {old_h, old_cell}, keep));
}

Values lltm_entry(Context& context, View input, Optional h0, Optional c0, View weights, View bias,
                  Optional lengths, Optional batch_sizes, Optional unsorted_indices,
                  bool batch_first, bool keep) {
  return flatten(lltm(context, input, weights, bias, {h0, c0},
                      {batch_first, lengths, batch_sizes, unsorted_indices}, keep));
}

Values lltm_backward_entry(Context& context, Optional grad_output, Optional grad_h, Optional grad_c,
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
Values rnn_entry(Context& context, View input, Optional h0, Optional c0, View w0, View w1,
                 Optional w2, Optional w3, Optional w4, Optional r0, Optional r1, Optional r2,
                 Optional r3, Optional r4, Optional lengths, Optional batch_sizes,
                 Optional unsorted_indices, bool batch_first, bool keep) {
  const Directions directions({w0, w1, w2, w3, w4}, r0, r1, r2, r3, r4);
  return flatten(rnn(context, kCell, input, directions.all(), {h0, c0},
                     {batch_first, lengths, batch_sizes, unsorted_indices}, keep));
}

template <Cell kCell>
Values rnn_backward_entry(Context& context, Optional grad_output, Optional grad_h, Optional grad_c,
                          View saved, bool for_input, bool for_weights, View input, View w0,
                          View w1, Optional w2, Optional w3, Optional w4, Optional r0, Optional r1,
                          Optional r2, Optional r3, Optional r4, Optional lengths,
                          Optional batch_sizes, Optional unsorted_indices, bool batch_first) {
  const Directions directions({w0, w1, w2, w3, w4}, r0, r1, r2, r3, r4);
  const RnnGradients d =
      rnn_backward(context, kCell, {grad_output, {grad_h, grad_c}}, saved, input, directions.all(),
                   {batch_first, lengths, batch_sizes, unsorted_indices}, {for_input, for_weights});
  const auto& [w, r] = d.weights;
  return pack(d.input, d.h, d.c, w[0], w[1], w[2], w[3], w[4], r[0], r[1], r[2], r[3], r[4]);
}

}  // namespace

std::vector<Operator> recurrent_entries() {
  const std::string forward = "input h0 c0 ";
  const std::string backward = "grad_output grad_h grad_c saved for_input for_weights input ";
  const std::string rnn =
      "weight_ih weight_hh bias_ih bias_hh weight_hr weight_ih_reverse weight_hh_reverse "
      "bias_ih_reverse bias_hh_reverse weight_hr_reverse ";
  const std::string layout = "lengths batch_sizes unsorted_indices batch_first ";
  return {
      {"lltm_cell", "input old_h old_cell weights bias keep", lltm_cell_entry},
      {"lltm", forward + "weights bias " + layout + "keep", lltm_entry},
      {"lltm_backward", backward + "weights bias " + layout, lltm_backward_entry},
      {"lstm", forward + rnn + layout + "keep", rnn_entry<Cell::kLstm>},
      {"lstm_backward", backward + rnn + layout, rnn_backward_entry<Cell::kLstm>},
      {"gru", forward + rnn + layout + "keep", rnn_entry<Cell::kGru>},
      {"gru_backward", backward + rnn + layout, rnn_backward_entry<Cell::kGru>},
  };
}

}  // namespace samebits
