#include "samebits/ops/comparison.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "samebits/kernels/closeness.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

using numerics::Precisions;

// The narrowest precision that holds every value of a dtype, or a tolerance.
int precision_of(DType dtype) {
  int precision = 0;
  numerics::Elements::visit(static_cast<int>(dtype), [&]<class T>(T) {
    precision = numerics::kHolds<float, T>    ? Precisions::index_of<float>()
                : numerics::kHolds<double, T> ? Precisions::index_of<double>()
                                              : Precisions::index_of<numerics::Wide>();
  });
  return precision;
}

int precision_of(const Call& call, const char* argument, double tolerance) {
  SAMEBITS_CHECK(tolerance >= 0, call.name(), ": ", argument, " must be zero or more, got ",
                 tolerance);
  return tolerance > std::numeric_limits<float>::max() && numerics::is_finite(tolerance)
             ? Precisions::index_of<double>()
             : Precisions::index_of<float>();
}

// The views have one shape.
Pairs pair_up(const Call& call, const TensorView& a, const TensorView& b,
              const Tolerance& tolerance) {
  const int precision = std::max({precision_of(a.dtype), precision_of(b.dtype),
                                  precision_of(call, "rtol", tolerance.rtol),
                                  precision_of(call, "atol", tolerance.atol)});
  return {{a.dtype, b.dtype, precision, tolerance.rtol, tolerance.atol, tolerance.equal_nan},
          a.numel(),
          {a.data, Layout(a.shape, a.strides)},
          {b.data, Layout(b.shape, b.strides)}};
}

std::pair<TensorView, TensorView> broadcast(Call& call, const TensorView& input,
                                            const TensorView& other) {
  const TensorView a = call.operand("input", input);
  const TensorView b = call.operand("other", other);
  const std::optional<Dims> shape = Call::broadcast(a.shape, b.shape);
  SAMEBITS_CHECK(shape, call.name(), ": input and other must broadcast, got shapes ", a.shape,
                 " and ", b.shape);
  return {a.expand(*shape), b.expand(*shape)};
}

// Reorders the dims of both alike, so that row-major order walks through memory in small steps.
void sort_by_stride(TensorView& a, TensorView& b) {
  const auto reach = [&](int dim) { return std::abs(a.stride(dim)) + std::abs(b.stride(dim)); };
  if (a.is_contiguous() || b.is_contiguous()) return;
  for (int next = 1; next < a.rank(); ++next) {
    for (int dim = next; dim > 0 && reach(dim - 1) < reach(dim); --dim) {
      a = a.transpose(dim - 1, dim);
      b = b.transpose(dim - 1, dim);
    }
  }
}

Dims index_at(int64_t position, const Dims& shape) {
  Dims index = shape;
  for (int dim = shape.size() - 1; dim >= 0; position /= shape[dim--]) {
    index[dim] = position % shape[dim];
  }
  return index;
}

}  // namespace

Tensor isclose(Context& context, const TensorView& input, const TensorView& other,
               const Tolerance& tolerance) {
  Call call(context, "isclose");
  const auto [a, b] = broadcast(call, input, other);
  const Pairs pairs = pair_up(call, a, b, tolerance);
  Tensor result = call.empty(a.shape, DType::kBool);
  if (pairs.count > 0) call.run(IsCloseJob{pairs, result.data_as<bool>()});
  return result;
}

bool allclose(Context& context, const TensorView& input, const TensorView& other,
              const Tolerance& tolerance) {
  Call call(context, "allclose");
  auto [a, b] = broadcast(call, input, other);
  sort_by_stride(a, b);
  bool answer = true;
  const AllCloseJob job = {pair_up(call, a, b, tolerance), &answer};
  if (job.pairs.count > 0) call.run(job);
  return answer;
}

Comparison compare(Context& context, const TensorView& actual, const TensorView& expected,
                   const std::optional<Tolerance>& tolerance) {
  Call call(context, "compare");
  const TensorView b = call.operand("expected", expected);
  const TensorView a = call.operand("actual", actual);
  call.check_shape("actual", a, b.shape);
  auto found = numerics::Differences::none();
  const CompareJob job = {pair_up(call, a, b, tolerance.value_or(Tolerance{0, 0, true})),
                          !tolerance && a.dtype == b.dtype, &found};
  if (job.pairs.count > 0) call.run(job);

  Comparison result;
  if (a.dtype == b.dtype) result.ulps = found.ulps;
  if (found.count == 0) return result;
  result.count = found.count;
  result.first = index_at(found.first, a.shape);
  result.worst = index_at(found.worst, a.shape);
  result.absolute = found.absolute;
  result.relative = found.relative;
  return result;
}

namespace {

template <auto kFunction>
auto with_tolerance(Context& context, View input, View other, double rtol, double atol,
                    bool equal_nan) {
  return kFunction(context, input, other, {rtol, atol, equal_nan});
}

// Without tolerances it compares bits.
Values compare_to_values(Context& context, View actual, View expected, std::optional<double> rtol,
                         std::optional<double> atol, bool equal_nan) {
  std::optional<Tolerance> tolerance;
  if (rtol || atol) tolerance = {rtol.value_or(0), atol.value_or(0), equal_nan};
  const Comparison found = compare(context, actual, expected, tolerance);
  Values values = {found.count, found.first, found.worst, found.absolute, found.relative, {}};
  if (found.ulps) values.back() = LargeInteger{*found.ulps};
  return values;
}

}  // namespace

void declare_comparisons(Primitives& all) {
  const std::string closeness =
      "(Tensor input, Tensor other, float rtol, float atol, bool equal_nan) -> Tensor";
  all.declare({"isclose" + closeness, "new(input, broadcast(input.shape, other.shape), 'bool')",
               /*any_dtype=*/true},
              &with_tolerance<isclose>);
  all.declare({"allclose" + closeness, "new(input, [], 'bool', 'cpu')", /*any_dtype=*/true},
              &with_tolerance<allclose>);
  all.declare({"compare(Tensor actual, Tensor expected, float? rtol, float? atol, bool equal_nan) "
               "-> (int, int[], int[], float, float, int?)",
               ""},
              compare_to_values);
}

}  // namespace samebits
