#include "samebits/ops/random.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "samebits/kernels/random.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/random.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/pieces.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/random_key.h"

namespace samebits {
namespace {

// No element exceeds `top`, if there is one.
template <class Formula>
Tensor draw(Call& call, RandomKey key, const OptionalView& input, Tensor result,
            std::initializer_list<double> scalars, std::optional<double> top = {}) {
  if (result.numel() == 0) return call.finish(std::move(result));
  RandomJob job{.formula = numerics::RandomFormulas::index_of<Formula>(),
                .dtype = call.dtype(),
                .seed = key.seed,
                .stream = key.stream};
  std::ranges::copy(scalars, job.scalars);
  for (Pieces piece(call, {result.numel(), 1, 1}); piece.next();) {
    job.first = piece.first();
    job.count = piece.shape().outer;
    job.input = piece.read<void>(input);
    job.out = piece.write<void>(result);
    call.run(job);
    if (top) {
      const TensorView drawn(job.out, job.dtype, {job.count}, call.device());
      map_into<numerics::Minimum>(call, drawn, drawn, *top);
    }
  }
  return call.finish(std::move(result));
}

void start_factory(Call& call, DType dtype, Device device) {
  call.set_storage(dtype);
  call.set_device(device);
}

// The largest number of a half type below `high` as that is rounded, or `low` if that is larger.
// NaN unless both fit the type.
template <class Half>
double top_of(double low, double high) {
  const auto bottom = static_cast<float>(Half::nearest(low));
  Half top = Half::nearest(high);
  if (!std::isfinite(bottom) || !std::isfinite(static_cast<float>(top))) {
    return std::numeric_limits<double>::quiet_NaN();
  }
  top.bits = static_cast<float>(top) > 0 ? top.bits - 1 : (top.bits | 0x8000) + 1;
  return std::max(bottom, static_cast<float>(top));
}

}  // namespace

Tensor rand(Context& context, RandomKey key, const Dims& shape,
            const UniformDistribution& distribution, DType dtype, Device device,
            const OptionalView& out) {
  Call call(context, "rand", out);
  start_factory(call, dtype, device);
  const double low = distribution.low;
  const double high = distribution.high;
  bool finite = visit_floating(call.dtype(), [&]<class T>(T) {
    return std::isfinite(static_cast<T>(high) - static_cast<T>(low));
  });
  std::optional<double> top;
  if (finite && is_half(dtype)) {
    top = dtype == DType::kFloat16 ? top_of<numerics::Float16>(low, high)
                                   : top_of<numerics::BFloat16>(low, high);
    finite = std::isfinite(*top);
  }
  SAMEBITS_CHECK(low <= high && finite, "rand: the bounds must be in order and a finite ", dtype,
                 " apart, got ", low, " and ", high);
  return draw<numerics::Uniform>(call, key, {}, call.result(shape, dtype), {low, high}, top);
}

Tensor randn(Context& context, RandomKey key, const Dims& shape,
             const NormalDistribution& distribution, DType dtype, Device device,
             const OptionalView& out) {
  Call call(context, "randn", out);
  start_factory(call, dtype, device);
  const NormalDistribution& d = distribution;
  SAMEBITS_CHECK(std::isfinite(d.mean) && std::isfinite(d.deviation) && d.deviation >= 0,
                 "randn: the mean and the standard deviation must be finite, and the latter at "
                 "least 0, got ",
                 d.mean, " and ", d.deviation);
  SAMEBITS_CHECK(d.low <= d.high, "randn: the bounds must be in order, got ", d.low, " and ",
                 d.high);
  // Where a bound lies among the arguments of normal_quantile.
  const auto place = [&](double bound) {
    if (bound == d.mean) return 0.0;
    return numerics::erf(numerics::over_root_two((bound - d.mean) / d.deviation));
  };
  const double span = place(d.high) - place(d.low);
  const double step =
      visit_floating(call.dtype(), []<class T>(T) -> double { return numerics::kUniformStep<T>; });
  return draw<numerics::Normal>(
      call, key, {}, call.result(shape, dtype),
      {place(d.low) + span * (step / 2), span, d.mean, d.deviation, d.low, d.high});
}

Tensor dropout(Context& context, RandomKey key, const TensorView& input, double p,
               const OptionalView& out) {
  Call call(context, "dropout", out);
  call.allow_in_place();
  call.allow_half();
  SAMEBITS_CHECK(0 <= p && p <= 1, "dropout: p must lie in [0, 1], got ", p);
  const TensorView x = call.contiguous(call.floating("input", input));
  return draw<numerics::Dropout>(call, key, x, call.result(x.shape), {p, p < 1 ? 1 / (1 - p) : 0});
}

void declare_random(Primitives& all) {
  all.declare(
      {"rand(Tensor key, SymInt[] size, float low, float high, Tensor like, Tensor? out) -> Tensor",
       "new(like, size)", /*any_dtype=*/true},
      +[](Context& context, View key, const Dims& size, double low, double high, View like,
          Optional out) {
        return rand(context, read_key("rand", key), size, {low, high}, like.dtype, like.device,
                    out);
      });
  all.declare(
      {"randn(Tensor key, SymInt[] size, float mean, float std, float? low, float? high, Tensor "
       "like, Tensor? out) -> Tensor",
       "new(like, size)", /*any_dtype=*/true},
      +[](Context& context, View key, const Dims& size, double mean, double deviation,
          std::optional<double> low, std::optional<double> high, View like, Optional out) {
        NormalDistribution normal = {.mean = mean, .deviation = deviation};
        normal.low = low.value_or(normal.low);
        normal.high = high.value_or(normal.high);
        return randn(context, read_key("randn", key), size, normal, like.dtype, like.device, out);
      });
  all.declare(
      {"dropout(Tensor input, Tensor key, float p, Tensor? out) -> Tensor", "new(input)"},
      +[](Context& context, View input, View key, double p, Optional out) {
        return dropout(context, read_key("dropout", key), input, p, out);
      });
}

}  // namespace samebits
