#include "samebits/ops/internal/broadcast_map.h"

#include <optional>
#include <utility>

#include "samebits/ops/internal/conversion.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

constexpr const char* kNames[MapJob::kMaxInputs] = {"input", "other", "third"};

Tensor convert_entry(Context& context, View input, std::string_view name) {
  Call call(context, "convert");
  const DType dtype = parse_dtype(name);
  const auto is_floating = [](DType d) { return d == DType::kFloat32 || d == DType::kFloat64; };
  const auto is_known = [&](DType d) {
    return is_floating(d) || d == DType::kBool || d == DType::kInt64;
  };
  SAMEBITS_CHECK_AS(
      kType,
      is_known(input.dtype) && is_known(dtype) && (is_floating(input.dtype) || is_floating(dtype)),
      "convert: cannot convert ", input.dtype, " to ", dtype);
  return convert(call, call.operand("input", input), dtype);
}

template <class Formula, class... Operands>
void declare(Primitives& all, const char* name) {
  static const char* const kName = name;
  const char* const parameters[] = {"(Tensor input", "(Tensor input, Tensor other",
                                    "(Tensor input, Tensor other, Tensor third"};
  all.declare(
      {std::string(name) + parameters[sizeof...(Operands) - 1] + ", Tensor? out) -> Tensor", ""},
      +[](Context& context, const Operands&... each, Optional out) {
        const Operand operands[] = {each...};
        return broadcast_map(context, kName, numerics::PointwiseFormulas::index_of<Formula>(),
                             operands, out);
      });
}

template <class Formula>
void broadcasting(Primitives& all, const char* name) {
  if constexpr (Formula::kInputs == 1) declare<Formula, Operand>(all, name);
  if constexpr (Formula::kInputs == 2) declare<Formula, Operand, Operand>(all, name);
  if constexpr (Formula::kInputs == 3) declare<Formula, Operand, Operand, Operand>(all, name);
}

}  // namespace

Tensor broadcast_map(Context& context, const char* name, int formula,
                     std::span<const Operand> operands, const OptionalView& out) {
  Call call(context, name, out);
  call.allow_in_place();
  MapJob job;
  job.formula = formula;
  job.input_count = static_cast<int>(operands.size());
  OptionalView views[MapJob::kMaxInputs];
  std::optional<Dims> shape;
  for (int i = 0; i < job.input_count; ++i) {
    if (const auto* number = std::get_if<double>(&operands[i])) {
      job.numbers[i] = *number;
      continue;
    }
    const Dims& own =
        views[i].emplace(call.floating(kNames[i], std::get<TensorView>(operands[i]))).shape;
    const Dims before = shape.value_or(own);
    shape = Call::broadcast(before, own);
    SAMEBITS_CHECK(shape.has_value(), name, ": the shapes of input ", before, " and ", kNames[i],
                   " ", own, " do not broadcast");
  }
  SAMEBITS_CHECK_AS(kType, shape.has_value(), name,
                    ": input must be a tensor or an array, got a number");

  Tensor result = call.result(*shape);
  for (int i = 0; i < job.input_count; ++i) {
    if (const OptionalView& view = views[i])
      job.inputs[i] = {view->data, Layout(*shape, view->expand(*shape).strides)};
  }
  job.dtype = result.dtype;
  job.count = result.numel();
  job.out = result.data;
  if (job.count > 0) call.run(job);
  return call.finish(std::move(result));
}

void declare_map(Primitives& all) {
  using namespace numerics;
  broadcasting<Subtract>(all, "_subtract");
  broadcasting<MultiplyAdd>(all, "_multiply_add");
  broadcasting<Lerp>(all, "_lerp");
  broadcasting<ReciprocalSqrt>(all, "_rsqrt");
  broadcasting<CopySign>(all, "_copysign");
  broadcasting<Round>(all, "_round");
  broadcasting<Floor>(all, "_floor");
  broadcasting<Maximum>(all, "_maximum");
  broadcasting<Minimum>(all, "_minimum");
  broadcasting<Less>(all, "_less");
  broadcasting<LessOrEqual>(all, "_less_or_equal");
  broadcasting<Equal>(all, "_equal");
  broadcasting<Log1p>(all, "_log1p");
  broadcasting<Log2>(all, "_log2");
  broadcasting<Log10>(all, "_log10");
  broadcasting<Power>(all, "_pow");
  broadcasting<Sin>(all, "_sin");
  broadcasting<Cos>(all, "_cos");
  broadcasting<Erfinv>(all, "_erfinv");
  broadcasting<Gelu>(all, "_gelu");
  broadcasting<GeluTanh>(all, "_gelu_tanh");
  broadcasting<Silu>(all, "_silu");
  broadcasting<GeluBackward>(all, "_gelu_backward");
  broadcasting<GeluTanhBackward>(all, "_gelu_tanh_backward");
  broadcasting<SiluBackward>(all, "_silu_backward");
  broadcasting<ThresholdBackward>(all, "_threshold_backward");
  all.declare({"_convert(Tensor input, str dtype) -> Tensor", ""}, convert_entry);
}

}  // namespace samebits
