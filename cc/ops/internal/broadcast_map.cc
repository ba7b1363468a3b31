#include "samebits/ops/internal/broadcast_map.h"

#include <optional>
#include <utility>

#include "samebits/ops/internal/call.h"

namespace samebits {
namespace {

constexpr const char* kNames[MapJob::kMaxInputs] = {"input", "other", "third"};

template <class... Operands>
Operator entry(const char* name, const char* parameters, int formula) {
  const std::function function = [=](Context& context, const Operands&... each,
                                     const OptionalView& out) {
    const Operand operands[] = {each...};
    return broadcast_map(context, name, formula, operands, out);
  };
  return {name, parameters, function};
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

Operator broadcasting(const char* name, int formula, int inputs) {
  if (inputs == 1) return entry<Operand>(name, "input out", formula);
  if (inputs == 2) return entry<Operand, Operand>(name, "input other out", formula);
  return entry<Operand, Operand, Operand>(name, "input other third out", formula);
}

}  // namespace samebits
