#include "samebits/ops/optimizers.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "samebits/cpu/adam.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/memory.h"

namespace samebits {
namespace {

using namespace numerics;

// base^exponent by squaring, from the exponent's lowest bit up.
double integer_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

// The program of one step.
class Update final : public Map {
 public:
  // A tensor that the step writes, in memory that is copied back if it is not the caller's own.
  struct Updated {
    TensorView memory;
    const TensorView* given;
  };

  Update(Call& call, const TensorView& param)
      : Map(call, param.dtype, param.shape, param.strides), call_(call), shape_(param.shape) {
    call.allow_half();
  }

  Updated updated(const char* argument, const TensorView& view) {
    call_.check_writable(argument, view);
    return {call_.floating(argument, view, shape_), &view};
  }

  void write(Value value, const Updated& to) {
    store(value, to.memory);
    if (to.memory.data != to.given->data) copies_.push_back(to);
  }

  // The gradient to descend, with any L2 penalty in it.
  Value descent(const TensorView& grad, Value param, double penalty, bool maximize) {
    const Value given = value(call_.floating("grad", grad, shape_));
    const Value g = maximize ? apply<Multiply>(given, -1.0) : given;
    const bool is_zero =
        visit_floating(call_.dtype(), [&]<class T>(T) { return static_cast<T>(penalty) == 0; });
    return is_zero ? g : apply<MultiplyAdd>(penalty, param, g);
  }

  void finish() {
    run();
    for (const Updated& each : copies_) call_.copy(each.memory, *each.given);
  }

 private:
  Call& call_;
  const Dims& shape_;
  std::vector<Updated> copies_;
};

}  // namespace

void sgd_step(Context& context, const TensorView& param, const TensorView& grad,
              const OptionalView& momentum_buffer, bool first, const SgdOptions& options) {
  Call call(context, "sgd_step");
  SAMEBITS_CHECK(momentum_buffer || options.momentum == 0,
                 "sgd_step: a momentum other than 0 needs a momentum_buffer");
  Update map(call, param);
  const Update::Updated values = map.updated("param", param);
  const Map::Value p = map.value(values.memory);
  Map::Value g = map.descent(grad, p, options.weight_decay, options.maximize);
  if (momentum_buffer && options.momentum != 0) {
    const Update::Updated buffer = map.updated("momentum_buffer", *momentum_buffer);
    const Map::Value b =
        first ? map.apply<Multiply>(g, 1.0)
              : map.apply<MultiplyAdd>(1 - options.dampening, g,
                                       map.apply<Multiply>(options.momentum, buffer.memory));
    map.write(b, buffer);
    g = options.nesterov ? map.apply<MultiplyAdd>(options.momentum, b, g) : b;
  }
  map.write(map.apply<MultiplyAdd>(-options.lr, g, p), values);
  map.finish();
}

void adam_step(Context& context, const TensorView& param, const TensorView& grad,
               const AdamState& state, int64_t step, const AdamOptions& options) {
  Call call(context, "adam_step");
  SAMEBITS_CHECK(step >= 1, "adam_step: step must be at least 1, got ", step);
  SAMEBITS_CHECK(0 <= options.beta1 && options.beta1 < 1 && 0 <= options.beta2 && options.beta2 < 1,
                 "adam_step: the betas must lie in [0, 1), got ", options.beta1, " and ",
                 options.beta2);
  const double decay = options.decoupled_weight_decay ? options.weight_decay : 0;
  const double penalty = options.decoupled_weight_decay ? 0 : options.weight_decay;
  call.allow_half();
  const double root_scale = 1 / numerics::sqrt(1 - integer_power(options.beta2, step));
  const double step_size = options.lr / (1 - integer_power(options.beta1, step));
  const auto is_plain = [&](const TensorView& view) {
    return !view.device.is_cuda() && !is_half(view.dtype) && view.is_contiguous();
  };
  if (penalty == 0 && !options.maximize && !state.max_exp_avg_sq && is_plain(param) &&
      std::ranges::all_of(std::array{&grad, &state.exp_avg, &state.exp_avg_sq}, [&](auto* each) {
        return is_plain(*each) &&
               reinterpret_cast<uintptr_t>(each->data) % size_of(each->dtype) == 0;
      })) {
    const auto updated = [&](const char* argument, const TensorView& view) {
      call.check_writable(argument, view);
      call.check_shape(argument, view, param.shape);
      return call.floating_in_place(argument, view).data;
    };
    const cpu::PlainAdam plain = {updated("param", param),
                                  call.floating("grad", grad, param.shape).data,
                                  updated("exp_avg", state.exp_avg),
                                  updated("exp_avg_sq", state.exp_avg_sq),
                                  1 - options.beta1,
                                  options.beta2,
                                  1 - options.beta2,
                                  root_scale,
                                  options.eps,
                                  step_size,
                                  decay == 0 ? 1 : 1 - options.lr * decay};
    return cpu::run(context, plain, call.dtype(), param.numel());
  }

  Update map(call, param);
  const Update::Updated values = map.updated("param", param);
  const Map::Value p = map.value(values.memory);
  const Map::Value g = map.descent(grad, p, penalty, options.maximize);

  const Update::Updated mean = map.updated("exp_avg", state.exp_avg);
  const Map::Value old_m = map.value(mean.memory);
  const Map::Value m =
      map.apply<MultiplyAdd>(1 - options.beta1, map.apply<Subtract>(g, old_m), old_m);
  map.write(m, mean);

  const Update::Updated square = map.updated("exp_avg_sq", state.exp_avg_sq);
  const Map::Value decayed = map.apply<Multiply>(options.beta2, square.memory);
  Map::Value v = map.apply<MultiplyAdd>(map.apply<Multiply>(1 - options.beta2, g), g, decayed);
  map.write(v, square);
  if (state.max_exp_avg_sq) {
    const Update::Updated largest = map.updated("max_exp_avg_sq", *state.max_exp_avg_sq);
    v = map.apply<Maximum>(largest.memory, v);
    map.write(v, largest);
  }

  const Map::Value direction =
      map.apply<Divide>(m, map.apply<MultiplyAdd>(map.apply<Sqrt>(v), root_scale, options.eps));
  const Map::Value kept = decay == 0 ? p : map.apply<Multiply>(p, 1 - options.lr * decay);
  map.write(map.apply<MultiplyAdd>(-step_size, direction, kept), values);
  map.finish();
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
