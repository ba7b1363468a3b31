// Orthogonal polynomials of degree n, by their recurrences. A degree is truncated, a negative one
// gives 0, and one above kHighestDegree gives NaN.
#pragma once

#include <limits>

#include "samebits/numerics/iteration.h"

namespace samebits::numerics {

inline constexpr double kHighestDegree = 0x1p20;

namespace detail {

// Degree 0 is 1, degree 1 is `first`, and degree k + 1 is next(k, degree k, degree k - 1).
template <class V, class Next>
SAMEBITS_INLINE V recur(V n, V first, const Next& next) {
  const auto in_range = n < V(kHighestDegree + 1);
  const V degree = select(in_range, n, V(0));
  V before(1);
  V last = first;
  V result = select(degree < V(1), flag<V>(degree > V(-1)), first);
  for (V k(1); any(k + V(0.5) < degree); k = k + V(1)) {
    const V value = next(k, last, before);
    before = last;
    last = value;
    result = select(degree < k + V(1), result, value);
  }
  return select(in_range, result, V(std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace detail

// The four kinds differ only in degree 1.
struct Chebyshev : Iteration<3> {
  static constexpr const char* kName = "chebyshev";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V n, V first) {
    return detail::recur(n, first, [&](V, V last, V before) { return fma(x + x, last, -before); });
  }
};

// The scale is 2 for the physicists' kind, and 1 for the probabilists'.
struct Hermite : Iteration<3> {
  static constexpr const char* kName = "hermite";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V n, V scale) {
    return detail::recur(n, scale * x,
                         [&](V k, V last, V before) { return scale * fma(x, last, -k * before); });
  }
};

struct Laguerre : Iteration<2> {
  static constexpr const char* kName = "laguerre";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V n) {
    return detail::recur(n, V(1) - x, [&](V k, V last, V before) {
      return fma(k + k + V(1) - x, last, -k * before) / (k + V(1));
    });
  }
};

struct Legendre : Iteration<2> {
  static constexpr const char* kName = "legendre";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V n) {
    return detail::recur(n, x, [&](V k, V last, V before) {
      return fma((k + k + V(1)) * x, last, -k * before) / (k + V(1));
    });
  }
};

}  // namespace samebits::numerics
