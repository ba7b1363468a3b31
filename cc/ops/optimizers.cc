#include "samebits/ops/optimizers.h"

#include <utility>
#include <vector>

#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/row_call.h"
#include "samebits/ops/memory.h"

namespace samebits {
namespace {

// The tensors of one step, as contiguous memory that is copied back if it is not their own.
class Update {
 public:
  Update(Call& call, const TensorView& param, const TensorView& grad)
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a given tensor gives a view.
      : call_(call), shape_(param.shape), param_(*written("param", param)) {
    grad_ = call.contiguous(call.floating("grad", grad, shape_));
  }

  OptionalView written(const char* argument, const OptionalView& view) {
    if (!view) return std::nullopt;
    call_.check_writable(argument, *view);
    const TensorView dense = call_.contiguous(call_.floating(argument, *view, shape_));
    if (dense.data != view->data) copies_.emplace_back(dense, *view);
    return dense;
  }

  // Runs the formula make(descent, param).
  template <class Make>
  void run(double penalty, bool maximize, const Make& make) const {
    if (param_.numel() == 0) return;
    visit_floating(call_.dtype(), [&]<class T>(T) {
      const numerics::Descent<T> descent = {grad_.data_as<T>(), static_cast<T>(penalty), maximize};
      const auto formula = make(descent, param_.data_as<T>());
      call_.run(StepJob{StepFormula(formula), param_.numel()});
    });
    for (const auto& [from, to] : copies_) call_.copy(from, to);
  }

 private:
  Call& call_;
  Dims shape_;
  std::vector<std::pair<TensorView, TensorView>> copies_;
  TensorView param_;
  TensorView grad_;
};

}  // namespace

void sgd_step(Context& context, const TensorView& param, const TensorView& grad,
              const OptionalView& momentum_buffer, bool first, const SgdOptions& options) {
  Call call(context, "sgd_step");
  SAMEBITS_CHECK(momentum_buffer || options.momentum == 0,
                 "sgd_step: a momentum other than 0 needs a momentum_buffer");
  Update update(call, param, grad);
  const OptionalView buffer =
      options.momentum != 0 ? update.written("momentum_buffer", momentum_buffer) : std::nullopt;
  update.run(options.weight_decay, options.maximize, [&]<class T>(auto descent, T* values) {
    return numerics::SgdStep<T>{.descent = descent,
                                .param = values,
                                .buffer = elements<T>(buffer),
                                .lr = static_cast<T>(options.lr),
                                .momentum = static_cast<T>(options.momentum),
                                .undamped = static_cast<T>(1 - options.dampening),
                                .nesterov = options.nesterov,
                                .first = first};
  });
}

void adam_step(Context& context, const TensorView& param, const TensorView& grad,
               const AdamState& state, int64_t step, const AdamOptions& options) {
  Call call(context, "adam_step");
  SAMEBITS_CHECK(step >= 1, "adam_step: step must be at least 1, got ", step);
  SAMEBITS_CHECK(0 <= options.beta1 && options.beta1 < 1 && 0 <= options.beta2 && options.beta2 < 1,
                 "adam_step: the betas must lie in [0, 1), got ", options.beta1, " and ",
                 options.beta2);
  Update update(call, param, grad);
  const OptionalView mean = update.written("exp_avg", state.exp_avg);
  const OptionalView square = update.written("exp_avg_sq", state.exp_avg_sq);
  const OptionalView largest = update.written("max_exp_avg_sq", state.max_exp_avg_sq);
  const double correction1 = 1 - numerics::integer_power(options.beta1, step);
  const double correction2 = 1 - numerics::integer_power(options.beta2, step);
  const double decay = options.decoupled_weight_decay ? options.weight_decay : 0;
  const double penalty = options.decoupled_weight_decay ? 0 : options.weight_decay;
  update.run(penalty, options.maximize, [&]<class T>(auto descent, T* values) {
    return numerics::AdamStep<T>{.descent = descent,
                                 .param = values,
                                 .mean = elements<T>(mean),
                                 .square = elements<T>(square),
                                 .largest_square = elements<T>(largest),
                                 .rest1 = static_cast<T>(1 - options.beta1),
                                 .beta2 = static_cast<T>(options.beta2),
                                 .rest2 = static_cast<T>(1 - options.beta2),
                                 .root_scale = static_cast<T>(1 / numerics::sqrt(correction2)),
                                 .eps = static_cast<T>(options.eps),
                                 .step_size = static_cast<T>(options.lr / correction1),
                                 .kept = static_cast<T>(1 - options.lr * decay)};
  });
}

namespace {

// What a step writes to: the tensors that it was given, or copies that it returns.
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

}  // namespace

void declare_optimizers(Primitives& all) {
  all.declare(
      {"sgd_step(Tensor param, Tensor grad, Tensor? momentum_buffer, bool first, float lr, float "
       "momentum, float dampening, float weight_decay, bool nesterov, bool maximize, bool "
       "in_place) -> Tensor[]",
       ""},
      +[](Context& context, View param, View grad, Optional buffer, bool first, double lr,
          double momentum, double dampening, double weight_decay, bool nesterov, bool maximize,
          bool in_place) {
        Written written(context, in_place);
        const TensorView values = written(param);
        sgd_step(context, values, grad, written(buffer), first,
                 {lr, momentum, dampening, weight_decay, nesterov, maximize});
        return std::move(written.results);
      });
  all.declare(
      {"adam_step(Tensor param, Tensor grad, Tensor exp_avg, Tensor exp_avg_sq, Tensor? "
       "max_exp_avg_sq, int step, float lr, float beta1, float beta2, float eps, float "
       "weight_decay, bool decoupled_weight_decay, bool maximize, bool in_place) -> Tensor[]",
       ""},
      +[](Context& context, View param, View grad, View exp_avg, View exp_avg_sq,
          Optional max_exp_avg_sq, int64_t step, double lr, double beta1, double beta2, double eps,
          double weight_decay, bool decoupled, bool maximize, bool in_place) {
        Written written(context, in_place);
        const TensorView values = written(param);
        const AdamState state = {written(exp_avg), written(exp_avg_sq), written(max_exp_avg_sq)};
        adam_step(context, values, grad, state, step,
                  {lr, beta1, beta2, eps, weight_decay, decoupled, maximize});
        return std::move(written.results);
      });
}

}  // namespace samebits
