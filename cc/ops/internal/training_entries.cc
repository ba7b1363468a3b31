#include "samebits/ops/internal/training_entries.h"

#include "samebits/ops/arithmetic.h"
#include "samebits/ops/cross_entropy.h"
#include "samebits/ops/embedding.h"
#include "samebits/ops/internal/broadcast_map.h"
#include "samebits/ops/internal/entry.h"
#include "samebits/ops/memory.h"
#include "samebits/ops/normalization.h"
#include "samebits/ops/optimizers.h"
#include "samebits/ops/random.h"
#include "samebits/ops/reduce.h"

namespace samebits {
namespace {

Tensor cast_entry(Context& context, View input, std::string_view dtype) {
  return cast(context, input, parse_dtype(dtype));
}

Values layer_norm_backward_entry(Context& context, View grad, View input, const Dims& shape,
                                 Optional weight, double eps, bool for_weight, bool for_bias) {
  const auto d =
      layer_norm_backward(context, grad, input, shape, weight, eps, for_weight, for_bias);
  return pack(d.input, d.weight, d.bias);
}

// Only backward needs the last two.
Tensor embedding_entry(Context& context, View input, View weight,
                       std::optional<int64_t> /*padding_idx*/, bool /*scale_grad_by_freq*/) {
  return embedding(context, input, weight);
}

LossReduction parse_reduction(std::string_view name) {
  if (name == "none") return LossReduction::kNone;
  if (name == "sum") return LossReduction::kSum;
  SAMEBITS_CHECK(name == "mean", "cross_entropy: reduction must be 'none', 'mean' or 'sum', got '",
                 name, "'");
  return LossReduction::kMean;
}

Tensor cross_entropy_entry(Context& context, View input, View target, Optional weight,
                           int64_t ignore_index, std::string_view reduction, double smoothing) {
  return cross_entropy(context, input, target,
                       {weight, ignore_index, parse_reduction(reduction), smoothing});
}

Values cross_entropy_backward_entry(Context& context, View grad, View input, View target,
                                    Optional weight, int64_t ignore_index,
                                    std::string_view reduction, double smoothing, bool for_target) {
  const auto d = cross_entropy_backward(
      context, grad, input, target, {weight, ignore_index, parse_reduction(reduction), smoothing},
      for_target);
  return pack(d.input, d.target);
}

Tensor rand_entry(Context& context, View key, const Dims& size, double low, double high, View like,
                  Optional out) {
  return rand(context, read_key("rand", key), size, {low, high}, like.dtype, like.device, out);
}

Tensor randn_entry(Context& context, View key, const Dims& size, double mean, double deviation,
                   std::optional<double> low, std::optional<double> high, View like, Optional out) {
  NormalDistribution distribution = {.mean = mean, .deviation = deviation};
  distribution.low = low.value_or(distribution.low);
  distribution.high = high.value_or(distribution.high);
  return randn(context, read_key("randn", key), size, distribution, like.dtype, like.device, out);
}

Tensor dropout_entry(Context& context, View input, View key, double p, Optional out) {
  return dropout(context, read_key("dropout", key), input, p, out);
}

// What an optimizer's entry writes to: the tensors that it was given, or copies that it returns.
class Written {
 public:
  Written(Context& context, bool in_place) : context_(context), in_place_(in_place) {}

  TensorView operator()(View view) {
    if (in_place_) return view;
    return std::get<Tensor>(results.emplace_back(copy(context_, view)));
  }
  OptionalView operator()(Optional view) { return view ? (*this)(*view) : view; }

  Values results;

 private:
  Context& context_;
  bool in_place_;
};

Values sgd_entry(Context& context, View param, View grad, Optional buffer, bool first, double lr,
                 double momentum, double dampening, double weight_decay, bool nesterov,
                 bool maximize, bool in_place) {
  Written written(context, in_place);
  const TensorView values = written(param);
  sgd_step(context, values, grad, written(buffer), first,
           {lr, momentum, dampening, weight_decay, nesterov, maximize});
  return std::move(written.results);
}

Values adam_entry(Context& context, View param, View grad, View exp_avg, View exp_avg_sq,
                  Optional max_exp_avg_sq, int64_t step, double lr, double beta1, double beta2,
                  double eps, double weight_decay, bool decoupled, bool maximize, bool in_place) {
  Written written(context, in_place);
  const TensorView values = written(param);
  const AdamState state = {written(exp_avg), written(exp_avg_sq), written(max_exp_avg_sq)};
  adam_step(context, values, grad, state, step,
            {lr, beta1, beta2, eps, weight_decay, decoupled, maximize});
  return std::move(written.results);
}

}  // namespace

std::vector<Operator> training_entries() {
  return {
      broadcasting<numerics::Add>("add"),
      broadcasting<numerics::Multiply>("multiply"),
      broadcasting<numerics::Divide>("divide"),
      {"divide_by_count", "input count out", divide_by_count},
      {"clip_scale", "norm limit guard", clip_scale},
      {"cast", "input dtype", cast_entry},

      {"sum", "input dim keepdim out", sum},
      {"mean", "input dim keepdim out", mean},
      {"norm", "input p dim keepdim", norm},

      {"softmax", "input dim out", softmax},
      {"log_softmax", "input dim out", log_softmax},
      {"softmax_backward", "grad result dim", softmax_backward},
      {"log_softmax_backward", "grad result dim", log_softmax_backward},
      {"layer_norm", "input normalized_shape weight bias eps out", layer_norm},
      {"layer_norm_backward", "grad input normalized_shape weight eps for_weight for_bias",
       layer_norm_backward_entry},

      {"embedding", "input weight padding_idx scale_grad_by_freq", embedding_entry},
      {"embedding_backward", "grad input rows padding_idx scale_grad_by_freq", embedding_backward},
      {"cross_entropy", "input target weight ignore_index reduction label_smoothing",
       cross_entropy_entry},
      {"cross_entropy_backward",
       "grad input target weight ignore_index reduction label_smoothing for_target",
       cross_entropy_backward_entry},

      {"rand", "key size low high like out", rand_entry},
      {"randn", "key size mean std low high like out", randn_entry},
      {"dropout", "input key p out", dropout_entry},

      {"sgd_step",
       "param grad momentum_buffer first lr momentum dampening weight_decay nesterov maximize "
       "in_place",
       sgd_entry},
      {"adam_step",
       "param grad exp_avg exp_avg_sq max_exp_avg_sq step lr beta1 beta2 eps weight_decay "
       "decoupled_weight_decay maximize in_place",
       adam_entry},
  };
}

}  // namespace samebits
