// The primitive for the elementwise formulas that loop.
#include "samebits/kernels/iteration.h"

#include <algorithm>
#include <array>
#include <vector>

#include "samebits/numerics/iterations.h"
#include "samebits/ops/internal/map_operands.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/random_key.h"

namespace samebits {
namespace {

using Given = const std::optional<Operand>&;

struct Looping {
  std::string_view name;
  size_t operands;
  bool draws;
};

template <class... Formulas>
constexpr auto describe(numerics::TypeList<Formulas...> /*list*/) {
  return std::array{Looping{Formulas::kName, Formulas::kOperands, Formulas::kDraws}...};
}

constexpr auto kLooping = describe(numerics::Iterations());

// The operands broadcast, and the result is float64. A draw's is row-major, since an element's
// place is its counter, and any other has the layout that a map program's would.
Tensor iterate(Context& context, std::string_view name, Optional key, Given a, Given b, Given c) {
  Call call(context, "_iterate");
  const auto* const formula = std::ranges::find(kLooping, name, &Looping::name);
  SAMEBITS_CHECK(formula != kLooping.end(), "_iterate: there is no formula '", name, "'");
  std::vector<Operand> given;
  for (const auto* const each : {&a, &b, &c}) {
    if (each->has_value()) given.push_back(**each);
  }
  SAMEBITS_CHECK(given.size() == formula->operands && key.has_value() == formula->draws,
                 "_iterate: ", name, " takes ", formula->operands, " operands and ",
                 formula->draws ? "a" : "no", " key");
  const RandomKey words = key ? read_key("_iterate", *key) : RandomKey{};
  const MapOperands operands(call, given, DType::kFloat64, DType::kFloat64);
  const Dims& shape = operands.shape();
  const Dims strides = key ? contiguous_strides(shape) : operands.strides();
  Tensor result = call.empty(shape, strides, DType::kFloat64);
  if (result.numel() == 0) return result;

  IterationJob job{.formula = static_cast<int>(formula - kLooping.begin()),
                   .draws = formula->draws,
                   .seed = words.seed,
                   .stream = words.stream,
                   .count = result.numel(),
                   .out = static_cast<double*>(result.data)};
  for (const Operand& operand : given) {
    const auto* const view = std::get_if<TensorView>(&operand);
    TensorView dense = call.scratch(view != nullptr ? shape : Dims(), DType::kFloat64);
    if (view != nullptr) dense.strides = strides;
    Map map(call, DType::kFloat64, dense.shape, dense.strides);
    map.store(std::visit([&](const auto& each) { return map.value(each); }, operand), dense);
    map.run();
    job.masks[job.operand_count] = view != nullptr ? -1 : 0;
    job.operands[job.operand_count++] = static_cast<const double*>(dense.data);
  }
  call.run(job);
  return result;
}

}  // namespace

// An operand is a tensor or a number, as in a map program, so this is no operator of torch's.
void declare_iteration(Primitives& all) {
  all.declare({"_iterate(str formula, Tensor? key, Tensor? a, Tensor? b, Tensor? c) -> Tensor", ""},
              iterate);
}

}  // namespace samebits
