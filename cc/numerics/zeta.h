// Hurwitz's zeta function: the sum of (q + k)^-s over k from 0.
#pragma once

#include <limits>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/iteration.h"
#include "samebits/numerics/power.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {
namespace detail {

// The terms from w^-s on, over w^(1 - s), by the formula of Euler and Maclaurin.
template <class V>
SAMEBITS_INLINE V zeta_rest(V s, V w) {
  constexpr double kBernoulli[] = {0x1.5555555555555p-4,  -0x1.6c16c16c16c17p-10,
                                   0x1.1566abc011567p-15, -0x1.bbd779334ef0bp-21,
                                   0x1.66a8f2bf70ebep-26, -0x1.22805d644267fp-31,
                                   0x1.d6db2c4e09162p-37, -0x1.7da4e1f79955cp-42,
                                   0x1.355871d652e9ep-47, -0x1.f57d968caacf1p-53,
                                   0x1.967e1f09c376fp-58};  // B(2j) / (2j)!, from j = 1.
  const V t = V(1) / w;
  V sum(0);
  for (int j = sizeof(kBernoulli) / sizeof(double); j > 0; --j) {
    sum = fma(sum, ((s + V(2 * j - 1)) * t) * ((s + V(2 * j)) * t), V(kBernoulli[j - 1]));
  }
  return fma(fma(sum, s * t, V(0.5)), t, V(1) / (s - V(1)));
}

// For a positive q: nine terms from the smallest, and then the rest.
template <class V>
SAMEBITS_INLINE V zeta_of_positive(V s, V q) {
  constexpr int kTerms = 9;
  const V rest = zeta_rest(s, q + V(kTerms));
  V sum(0);
  SAMEBITS_NO_UNROLL for (int i = kTerms; i >= 0; --i) {
    const int k = (i + kTerms) % (kTerms + 1);
    const TwoPart<V> base = exact_sum(q, V(k));
    const V inverse = V(1) / base.high;
    const V raised = power(base.high, V(1) - s);
    const auto is_rest = V(k) == V(kTerms);
    // The power would magnify what rounding the base has lost.
    const V lost = base.low * at_most(inverse, V(1));
    const V correction = fma(select(is_rest, V(1) - s, -s), lost, V(1));
    sum = sum + select(raised > V(0), raised * select(is_rest, rest, inverse) * correction, raised);
  }
  return sum;
}

}  // namespace detail

// It is infinite at s = 1 and where a term is, and NaN for s < 1 or a fractional power of q < 0.
struct Zeta : Iteration<2> {
  static constexpr const char* kName = "zeta";

  template <class V>
  SAMEBITS_INLINE static V apply(V s, V q) {
    using Limits = std::numeric_limits<double>;
    s = at_most(s, V(0x1p50));
    const V floor = Floor::apply(q);
    const auto negative = q < V(0);
    const V half = s * V(0.5);
    const V sign = select(nearest_integer(half) == half, V(1), V(-1));
    // The negative terms are those from the one nearest to zero on, less those beyond q.
    V from = select(negative, q - floor, q);
    V weight(1);
    V sum(0);
    const int parts = any(negative) ? 3 : 1;
    SAMEBITS_NO_UNROLL for (int part = 0; part < parts; ++part) {
      sum = select(weight == V(0), sum, fma(weight, detail::zeta_of_positive(s, from), sum));
      from = select(V(part) == V(0), (floor + V(1)) - q, V(1) - q);
      weight = select(negative, select(V(part) == V(0), sign, -sign), V(0));
    }
    const V nan(Limits::quiet_NaN());
    const V left =
        select(floor == q, V(Limits::infinity()), select(nearest_integer(s) == s, sum, nan));
    return select(s == V(1), V(Limits::infinity()),
                  select(s > V(1), select(q > V(0), sum, left), nan));
  }
};

}  // namespace samebits::numerics
