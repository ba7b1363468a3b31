#include "samebits/ops/ranges.h"

#include <algorithm>
#include <limits>

#include "samebits/kernels/progression.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

using numerics::is_finite;
using numerics::Line;
using numerics::Lines;

constexpr int64_t kMaxLength = int64_t{1} << 53;  // Every position is exact in float64.

bool is_integer(DType dtype) { return info(dtype).kind != DTypeKind::kFloat; }

void check_dtype(const char* name, DType dtype) {
  const DTypeKind kind = info(dtype).kind;
  SAMEBITS_CHECK_AS(kType, kind != DTypeKind::kBool && kind != DTypeKind::kComplex, name,
                    ": dtype must be an integer or a floating one, got ", dtype);
}

void check_number(const char* name, const char* argument, Scalar x) {
  constexpr Int128 kLimit = Int128{1} << 64;
  SAMEBITS_CHECK(is_finite(x.real()), name, ": ", argument, " must be finite, got ", x);
  SAMEBITS_CHECK(-kLimit <= x.integer() && x.integer() <= kLimit, name, ": ", argument,
                 " does not fit 64 bits");
}

// x towards zero. Doubles far beyond every dtype are brought nearer, to where they still fit none.
Int128 truncated(Scalar x) {
  return x.is_integer() ? x.integer() : static_cast<Int128>(std::clamp(x.real(), -0x1p66, 0x1p66));
}

bool is_whole(Scalar x) {
  return x.is_integer() || numerics::abs(x.real()) >= 0x1p53 ||
         static_cast<double>(truncated(x)) == x.real();
}

// -1, 0 or 1 as b is below, at or above a. Neither is rounded.
int direction(Scalar a, Scalar b) {
  if (a.real() != b.real()) return a.real() < b.real() ? 1 : -1;
  return truncated(a) == truncated(b) ? 0 : truncated(a) < truncated(b) ? 1 : -1;
}

void check_fits(const char* name, Scalar value, DType dtype) {
  bool fits = false;
  numerics::Elements::visit(static_cast<int>(dtype), [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      fits = Limits::min() <= truncated(value) && truncated(value) <= Limits::max();
    } else if constexpr (!numerics::kIsComplex<T>) {
      using Real = std::conditional_t<numerics::kIsHalf<T>, float, T>;
      fits = is_finite(static_cast<Real>(numerics::round_to<T>(value.real())));
    }
  });
  SAMEBITS_CHECK(fits, name, ": the value ", value, " does not fit ", dtype);
}

template <class Formula>
Tensor fill(Call& call, const Formula& formula, int64_t count, DType dtype, Device device) {
  call.set_device(device);
  Tensor result = call.result({count}, dtype);
  if (count > 0) call.run(ProgressionJob<Formula>{formula, dtype, count, result.data});
  return call.finish(std::move(result));
}

int64_t length_of(Scalar start, Scalar end, Scalar step) {
  check_number("arange", "start", start);
  check_number("arange", "end", end);
  check_number("arange", "step", step);
  SAMEBITS_CHECK(step.real() != 0, "arange: step must not be zero");
  const int way = direction(start, end);
  if (way == 0) return 0;
  SAMEBITS_CHECK((way > 0) == (step.real() > 0), "arange: step must lead from start to end, got ",
                 step, " from ", start, " to ", end);
  Int128 length = 0;
  if (start.is_integer() && end.is_integer() && step.is_integer()) {
    length = (end.integer() - start.integer() - way) / step.integer() + 1;
  } else {
    const double span = end.real() - start.real();
    const double steps = is_finite(span) ? span / step.real()
                                         : (end.real() / 2 - start.real() / 2) / step.real() * 2;
    length = std::max<Int128>(truncated(steps) + (is_whole(steps) ? 0 : 1), 1);
  }
  SAMEBITS_CHECK(length <= kMaxLength, "arange: the length from ", start, " to ", end, " by ", step,
                 " does not fit the limit of 2^53");
  return static_cast<int64_t>(length);
}

// A power of two that keeps the span finite, and the step clear of the subnormal numbers, which
// are too coarse for the two halves of a linspace to meet.
double scale_for(double start, double end, double intervals) {
  if (!is_finite(end - start)) return 2;
  const bool tiny = numerics::abs(start) < 1 &&
                    numerics::abs(end - start) / intervals < std::numeric_limits<double>::min();
  return tiny ? 0x1p-200 : 1;
}

Lines lines_between(Scalar start, Scalar end, int64_t steps, DType dtype) {
  const int64_t last = steps - 1;
  const auto intervals = static_cast<double>(std::max<int64_t>(last, 1));
  Lines all = {.lines = {}, .middle = std::max<int64_t>(steps / 2, 1), .above = (steps + 1) / 2};
  auto& [below, middle, above] = all.lines;
  above.origin = last;
  if (is_integer(dtype) &&
      (direction(start, start.real()) != 0 || direction(end, end.real()) != 0)) {
    // float64 cannot hold an end, so it holds only the distances from the ends.
    below.step = above.step = static_cast<double>(truncated(end) - truncated(start)) / intervals;
    below.anchor = static_cast<uint64_t>(truncated(start));
    middle.anchor = static_cast<uint64_t>((truncated(start) + truncated(end)) / 2);
    above.anchor = static_cast<uint64_t>(truncated(end));
    return all;
  }
  const double scale =
      dtype == DType::kFloat64 ? scale_for(start.real(), end.real(), intervals) : 1;
  below.scale = middle.scale = above.scale = scale;
  below.base = start.real() / scale;
  above.base = end.real() / scale;
  middle.base = below.base / 2 + above.base / 2;
  below.step = above.step = (above.base - below.base) / intervals;
  return all;
}

}  // namespace

int64_t arange_length(Scalar start, Scalar end, Scalar step) {
  const FloatMode mode;
  return length_of(start, end, step);
}

Tensor arange(Context& context, Scalar start, Scalar end, Scalar step, DType dtype, Device device,
              const OptionalView& out) {
  Call call(context, "arange", out);
  check_dtype("arange", dtype);
  const int64_t count = length_of(start, end, step);
  const auto check_ends = [&](Scalar last) {
    if (count == 0) return;
    check_fits("arange", start, dtype);
    check_fits("arange", last, dtype);
  };
  if (!is_integer(dtype)) {
    const Line line = {.step = step.real(), .base = start.real()};
    check_ends(line.at<double>(count - 1));
    return fill(call, Lines{{line}, count, count}, count, dtype, device);
  }
  SAMEBITS_CHECK(is_whole(start) && is_whole(step), "arange: start and step must be whole for ",
                 dtype, ", got ", start, " and ", step);
  const Int128 first = truncated(start);
  const Int128 stride = truncated(step);
  check_ends(first + (count - 1) * stride);
  return fill(call, numerics::Count{static_cast<uint64_t>(first), static_cast<uint64_t>(stride)},
              count, dtype, device);
}

Tensor linspace(Context& context, Scalar start, Scalar end, int64_t steps, DType dtype,
                Device device, const OptionalView& out) {
  Call call(context, "linspace", out);
  check_dtype("linspace", dtype);
  check_number("linspace", "start", start);
  check_number("linspace", "end", end);
  SAMEBITS_CHECK(0 <= steps && steps <= kMaxLength, "linspace: steps must lie in [0, 2^53], got ",
                 steps);
  if (steps > 0) check_fits("linspace", start, dtype);
  if (steps > 1) check_fits("linspace", end, dtype);
  return fill(call, lines_between(start, steps > 1 ? end : start, steps, dtype), steps, dtype,
              device);
}

// A primitive that takes no tensor learns its dtype and device from `like`, an empty one.
void declare_ranges(Primitives& all) {
  all.declare(
      {"arange_length(Scalar start, Scalar end, Scalar step) -> int", ""},
      +[](Context&, Scalar start, Scalar end, Scalar step) {
        return arange_length(start, end, step);
      });
  all.declare(
      {"arange(Scalar start, Scalar end, Scalar step, Tensor like, Tensor? out) -> Tensor",
       "new(like, [arange_length(start, end, step)])", /*any_dtype=*/true},
      +[](Context& context, Scalar start, Scalar end, Scalar step, View like, Optional out) {
        return arange(context, start, end, step, like.dtype, like.device, out);
      });
  all.declare(
      {"linspace(Scalar start, Scalar end, SymInt steps, Tensor like, Tensor? out) -> Tensor",
       "new(like, [steps])", /*any_dtype=*/true},
      +[](Context& context, Scalar start, Scalar end, int64_t steps, View like, Optional out) {
        return linspace(context, start, end, steps, like.dtype, like.device, out);
      });
}

}  // namespace samebits
