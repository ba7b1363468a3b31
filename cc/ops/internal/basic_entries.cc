#include "samebits/ops/internal/basic_entries.h"

#include "samebits/ops/comparison.h"
#include "samebits/ops/ranges.h"
#include "samebits/ops/rearrange.h"

namespace samebits {
namespace {

int64_t arange_length_entry(Context& /*context*/, Scalar start, Scalar end, Scalar step) {
  return arange_length(start, end, step);
}

Tensor arange_entry(Context& context, Scalar start, Scalar end, Scalar step, const TensorView& like,
                    const OptionalView& out) {
  return arange(context, start, end, step, like.dtype, like.device, out);
}

Tensor linspace_entry(Context& context, Scalar start, Scalar end, int64_t steps,
                      const TensorView& like, const OptionalView& out) {
  return linspace(context, start, end, steps, like.dtype, like.device, out);
}

template <auto kFunction>
auto closeness_entry(Context& context, const TensorView& input, const TensorView& other,
                     double rtol, double atol, bool equal_nan) {
  return kFunction(context, input, other, {rtol, atol, equal_nan});
}

// Without tolerances it compares bits.
Values compare_entry(Context& context, const TensorView& actual, const TensorView& expected,
                     std::optional<double> rtol, std::optional<double> atol, bool equal_nan) {
  std::optional<Tolerance> tolerance;
  if (rtol || atol) tolerance = {rtol.value_or(0), atol.value_or(0), equal_nan};
  const Comparison found = compare(context, actual, expected, tolerance);
  Values values = {found.count, found.first, found.worst, found.absolute, found.relative, {}};
  if (found.ulps) values.back() = LargeInteger{*found.ulps};
  return values;
}

}  // namespace

std::vector<Operator> basic_entries() {
  return {
      {"arange_length", "start end step", arange_length_entry},
      {"arange", "start end step like out", arange_entry},
      {"linspace", "start end steps like out", linspace_entry},
      {"flip", "input dims", flip},
      {"roll", "input shifts dims", roll},
      {"isclose", "input other rtol atol equal_nan", &closeness_entry<isclose>},
      {"allclose", "input other rtol atol equal_nan", &closeness_entry<allclose>},
      {"compare", "actual expected rtol atol equal_nan", compare_entry},
  };
}

}  // namespace samebits
