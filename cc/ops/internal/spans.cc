#include "samebits/ops/internal/spans.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/sampling.h"
#include "samebits/numerics/trigonometry.h"

namespace samebits {
namespace {

Span span_of(int64_t first, int64_t count, int64_t extent = 1) {
  return {static_cast<int32_t>(first), static_cast<int32_t>(count), static_cast<int32_t>(extent)};
}

Spans identity_spans(int64_t size) { return sliding_spans(size, size, {1, 1, 0, 1}, false); }

// floor(x), brought into [low, high].
int64_t floor_within(double x, int64_t low, int64_t high) {
  if (!(x > static_cast<double>(low))) return low;
  return x < static_cast<double>(high) ? static_cast<int64_t>(numerics::Floor::apply(x)) : high;
}

// The distance between two results, in sources.
template <class T>
T spacing(int64_t sources, int64_t results, const Resampling& how) {
  if (how.align_corners) {
    return results > 1 ? static_cast<T>(sources - 1) / static_cast<T>(results - 1) : 0;
  }
  return how.factor ? static_cast<T>(1 / *how.factor)
                    : static_cast<T>(sources) / static_cast<T>(results);
}

Spans nearest_spans(int64_t sources, int64_t results, const Resampling& how) {
  const auto scale = spacing<float>(sources, results, how);
  Spans spans = {.sources = sources, .each = std::vector<Span>(results)};
  for (int64_t i = 0; i < results; ++i) {
    double x = static_cast<float>(i) * scale;
    if (how.filter == Filter::kNearestExact) {
      x = static_cast<float>((static_cast<double>(i) + 0.5) * scale);
    } else if (results == sources || results == 2 * sources) {  // Whatever the factor says.
      x = static_cast<double>(results == sources ? i : i >> 1);
    }
    spans.each[i] = span_of(floor_within(x, 0, sources - 1), 1);
  }
  return spans;
}

// Two sources for a line and four for a cubic. One beyond an end gives its weight to that end.
template <class T>
Spans interpolating_spans(int64_t sources, int64_t results, const Resampling& how) {
  const bool is_cubic = how.filter == Filter::kCubic;
  const T scale = spacing<T>(sources, results, how);
  if (sources == results && (!is_cubic || scale == 1)) return identity_spans(sources);
  Spans spans = {.sources = sources, .each = std::vector<Span>(results)};
  for (int64_t i = 0; i < results; ++i) {
    const auto at = static_cast<T>(i);
    const T x = how.align_corners ? scale * at : numerics::fma(scale, at + T(0.5), T(-0.5));
    const int64_t below = floor_within(x, is_cubic ? -1 : 0, sources - 1);
    const T t = std::clamp<T>(x - static_cast<T>(below), 0, 1);
    const int64_t lowest = is_cubic ? below - 1 : below;
    const int64_t first = larger(lowest, 0);
    spans.each[i] = span_of(first, smaller(below + (is_cubic ? 3 : 2), sources) - first);
    spans.each[i].weight = weight_offset(spans.weights.size());
    T weights[4] = {};
    for (int k = 0; k < (is_cubic ? 4 : 2); ++k) {
      weights[std::clamp<int64_t>(lowest + k, 0, sources - 1) - first] +=
          is_cubic ? numerics::tap_weight<4>(k, t) : numerics::tap_weight<2>(k, t);
    }
    spans.weights.insert(spans.weights.end(), weights, weights + spans.each[i].count);
  }
  return spans;
}

template <class T>
T sinc(T x) {
  const T angle = x * std::numbers::pi_v<T>;
  return x == 0 ? 1 : numerics::sine(angle, T(0)) / angle;
}

// The filter's values at the centres of the sources within its reach, scaled to add up to one.
template <class T>
Spans smoothing_spans(int64_t sources, int64_t results, const Resampling& how) {
  if (sources == results) return identity_spans(sources);
  const T radius = how.filter == Filter::kSmoothLinear  ? 1
                   : how.filter == Filter::kSmoothCubic ? 2
                                                        : 3;
  const auto filter = [&](T x) -> T {
    if (!(x < radius)) return 0;
    if (how.filter == Filter::kSmoothLinear) return 1 - x;
    return how.filter == Filter::kSmoothCubic ? numerics::keys_cubic(x, T(-0.5))
                                              : sinc(x) * sinc(x / radius);
  };
  const T scale = spacing<T>(sources, results, how);
  const T stretch = std::max<T>(scale, 1);
  Spans spans = {.sources = sources, .each = std::vector<Span>(results)};
  for (int64_t i = 0; i < results; ++i) {
    const T centre = scale * (static_cast<T>(i) + T(0.5));
    const int64_t first = floor_within(centre - radius * stretch + T(0.5), 0, sources);
    const int64_t end = floor_within(centre + radius * stretch + T(0.5), first, sources);
    const size_t start = spans.weights.size();
    SAMEBITS_CHECK(std::ssize(spans.weights) <= 64 * (sources + results) + (1 << 20),
                   "_resample: the scale factor is too far from the ratio of ", results, " to ",
                   sources);
    spans.each[i] = span_of(first, end - first);
    spans.each[i].weight = weight_offset(start);
    double total = 0;
    for (int64_t source = first; source < end; ++source) {
      const T distance = numerics::abs(static_cast<T>(source) - centre + T(0.5)) / stretch;
      total += spans.weights.emplace_back(filter(distance));
    }
    for (size_t k = start; total != 0 && k < spans.weights.size(); ++k) {
      spans.weights[k] = static_cast<T>(spans.weights[k] / total);
    }
  }
  return spans;
}

}  // namespace

bool Spans::is_identity() const {
  int32_t i = 0;
  return weights.empty() && sources == std::ssize(each) && std::ranges::all_of(each, [&](Span s) {
           return s.first == i++ && s.count == 1 && s.extent == 1;
         });
}

Spans Spans::transposed() const {
  Spans other = {.sources = std::ssize(each),
                 .step = transposed_step,
                 .transposed_step = step,
                 .each = std::vector<Span>(sources),
                 .weights = std::vector<double>(weights.size())};
  const auto for_each_pair = [&](const auto& function) {
    for (int32_t i = 0; i < other.sources; ++i) {
      for (int32_t k = 0; k < each[i].count; ++k) {
        function(i, k, other.each[each[i].first + k * step]);
      }
    }
  };
  for_each_pair([](int32_t i, int32_t /*k*/, Span& span) {
    if (span.count++ == 0) span.first = i;
  });
  if (weights.empty()) return other;
  size_t count = 0;
  for (Span& span : other.each) {
    span.weight = weight_offset(count);
    count += span.count;
  }
  for_each_pair([&](int32_t i, int32_t k, const Span& span) {
    other.weights[size_t{0} + span.weight + (i - span.first)] =
        weights[size_t{0} + each[i].weight + k];
  });
  return other;
}

Spans sliding_spans(int64_t sources, int64_t results, const Sliding& window, bool counts_padding) {
  const auto [kernel, stride, padding, dilation] = window;
  Spans spans = {.sources = sources,
                 .step = dilation,
                 .transposed_step = dilation / std::gcd(stride, dilation),
                 .each = std::vector<Span>(results)};
  // How many of the kernel's offsets from `start` lie below `limit`. Few windows need a division.
  const auto below = [&window](int64_t start, int64_t limit) {
    if (start >= limit) return int64_t{0};
    if (start + (window.kernel - 1) * window.dilation < limit) return window.kernel;
    return ceil_div(limit - start, window.dilation);
  };
  for (int64_t i = 0; i < results; ++i) {
    const int64_t start = i * stride - padding;
    const int64_t skipped = below(start, 0);
    const int64_t count = below(start, sources) - skipped;
    const int64_t extent = counts_padding ? below(start, sources + padding) : count;
    spans.each[i] = span_of(count > 0 ? start + skipped * dilation : 0, count, larger(extent, 1));
  }
  return spans;
}

Spans adaptive_spans(int64_t sources, int64_t results) {
  Spans spans = {.sources = sources, .each = std::vector<Span>(results)};
  for (int64_t i = 0; i < results; ++i) {
    const int64_t first = i * sources / results;
    const int64_t count = ceil_div((i + 1) * sources, results) - first;
    spans.each[i] = span_of(first, count, count);
  }
  return spans;
}

Spans resampling_spans(int64_t sources, int64_t results, const Resampling& how, DType dtype) {
  if (how.filter <= Filter::kNearestExact) return nearest_spans(sources, results, how);
  return visit_floating(dtype, [&]<class T>(T) {
    return how.filter <= Filter::kCubic ? interpolating_spans<T>(sources, results, how)
                                        : smoothing_spans<T>(sources, results, how);
  });
}

}  // namespace samebits
