#include "samebits/ops/random.h"

#include <algorithm>
#include <cmath>

#include "samebits/kernels/random.h"
#include "samebits/numerics/random.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/random_key.h"

namespace samebits {
namespace {

template <class Formula>
Tensor draw(Call& call, RandomKey key, const void* input, Tensor result,
            std::initializer_list<double> scalars) {
  RandomJob job{.formula = numerics::RandomFormulas::index_of<Formula>(),
                .dtype = result.dtype,
                .seed = key.seed,
                .stream = key.stream,
                .count = result.numel(),
                .input = input,
                .out = result.data};
  std::ranges::copy(scalars, job.scalars);
  if (job.count > 0) call.run(job);
  return call.finish(std::move(result));
}

void start_factory(Call& call, DType dtype, Device device) {
  SAMEBITS_CHECK_AS(kType, dtype == DType::kFloat32 || dtype == DType::kFloat64, call.name(),
                    ": dtype must be float32 or float64, got ", dtype);
  call.set_device(device);
}

}  // namespace

Tensor rand(Context& context, RandomKey key, const Dims& shape,
            const UniformDistribution& distribution, DType dtype, Device device,
            const OptionalView& out) {
  Call call(context, "rand", out);
  start_factory(call, dtype, device);
  const double low = distribution.low;
  const double high = distribution.high;
  const bool finite = visit_floating(
      dtype, [&]<class T>(T) { return std::isfinite(static_cast<T>(high) - static_cast<T>(low)); });
  SAMEBITS_CHECK(low <= high && finite, "rand: the bounds must be in order and a finite ", dtype,
                 " apart, got ", low, " and ", high);
  return draw<numerics::Uniform>(call, key, nullptr, call.result(shape, dtype), {low, high});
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
      visit_floating(dtype, []<class T>(T) -> double { return numerics::kUniformStep<T>; });
  return draw<numerics::Normal>(
      call, key, nullptr, call.result(shape, dtype),
      {place(d.low) + span * (step / 2), span, d.mean, d.deviation, d.low, d.high});
}

Tensor dropout(Context& context, RandomKey key, const TensorView& input, double p,
               const OptionalView& out) {
  Call call(context, "dropout", out);
  call.allow_in_place();
  SAMEBITS_CHECK(0 <= p && p <= 1, "dropout: p must lie in [0, 1], got ", p);
  const TensorView x = call.contiguous(call.floating("input", input));
  return draw<numerics::Dropout>(call, key, x.data, call.result(x.shape),
                                 {p, p < 1 ? 1 / (1 - p) : 0});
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
