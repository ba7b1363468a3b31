// The gamma and beta distribution functions: the former's value, and how a quantile of either moves
// with its shape, which is the gradient of a sample.
//
// Each takes a series or a continued fraction for the tail that its point lies in. Those are slow
// near the mean of a large shape, where an expansion about the mean takes over.
#pragma once

#include <limits>

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/gamma.h"
#include "samebits/numerics/iteration.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/normal_tails.h"

namespace samebits::numerics {
namespace detail {

// d - log(1 + d), given that logarithm. Near zero, where the two cancel, it is a series.
template <class V>
SAMEBITS_INLINE V log_shortfall(V d, V logarithm) {
  const V s = d / (d + V(2));
  const V series =
      horner(s * s, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17,
             2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25, 2.0 / 27, 2.0 / 29, 2.0 / 31, 2.0 / 33);
  return select(abs(d) < V(0.5), s * fma(-s * s, series, d), d - logarithm);
}

// log(mean^k e^-mean / k!), for any real k >= 0. No large terms cancel in it.
template <class V>
SAMEBITS_INLINE V log_poisson(V k, V mean) {
  const auto is_small = k < V(7);
  const V logarithm = log(select(is_small, mean, mean / k));
  const V spread = fma(log(k), V(0.5), V(0.9189385332046728));  // log sqrt(2 pi k).
  return select(is_small, fma(k, logarithm, -mean) - log_small_factorial(k),
                -fma(k, log_shortfall((mean - k) / k, logarithm), spread + stirling_error(k)));
}

// A number, and its derivative by the shape.
template <class V>
struct Sloped {
  SAMEBITS_INLINE Sloped operator+(const Sloped& b) const {
    return {value + b.value, slope + b.slope};
  }
  SAMEBITS_INLINE Sloped operator+(V b) const { return {value + b, slope}; }
  SAMEBITS_INLINE Sloped operator*(const Sloped& b) const {
    return {value * b.value, fma(value, b.slope, slope * b.value)};
  }
  SAMEBITS_INLINE Sloped operator*(V b) const { return {value * b, slope * b}; }
  SAMEBITS_INLINE Sloped inverse() const {
    const V quotient = V(1) / value;
    return {quotient, -(slope * quotient) * quotient};
  }

  V value;
  V slope;
};

// Sums a series in the flagged lanes. Term k is the one before it times ratio(k). The slope is
// right only with `kSlope`.
template <bool kSlope, class V, class Ratio>
SAMEBITS_INLINE Sloped<V> sum_series(V active, Sloped<V> term, const Ratio& ratio) {
  constexpr double kMostTerms = 1000;  // Only arguments outside the domain come near it.
  const auto size = [](const Sloped<V>& x) {
    return kSlope ? abs(x.value) + abs(x.slope) : abs(x.value);
  };
  Sloped<V> total = term;
  for (V k(1); any(active > V(0)); k = k + V(1)) {
    term = term * ratio(k);
    const Sloped<V> more = total + term;
    total = {select(active > V(0), more.value, total.value),
             select(active > V(0), more.slope, total.slope)};
    active =
        select(size(term) > V(0x1p-55) * size(total), active, V(0)) * flag<V>(k < V(kMostTerms));
  }
  return total;
}

template <class V>
struct Level {
  Sloped<V> above;
  Sloped<V> below;
};

// 1 / (first + above(1) / (below(1) + above(2) / ...)), as the sum of its convergents' differences.
template <bool kSlope, class V, class Levels>
SAMEBITS_INLINE Sloped<V> sum_fraction(V active, const Sloped<V>& first, const Levels& levels) {
  Sloped<V> inverse = first.inverse();
  return sum_series<kSlope>(active, inverse, [&](V k) {
    const Level<V> level = levels(k);
    const Sloped<V> carried = level.above * inverse;
    inverse = (level.below + carried).inverse();
    return carried * inverse * V(-1);
  });
}

// Flags a shape that is large, with a point at (1 + d) times its mean that is near that.
template <class V>
SAMEBITS_INLINE V is_central(V shape, V d) {
  return flag<V>(shape > V(200)) * flag<V>(abs(d) < V(0.4));
}

// The lower tail over x^a e^-x / a!, where `lower` flags it, and else the upper one over
// x^a e^-x / Gamma(a).
template <bool kSlope, class V>
SAMEBITS_INLINE Sloped<V> gamma_tail(V a, V x, V lower, V active) {
  const Sloped<V> series = sum_series<kSlope>(active * lower, Sloped<V>{V(1), V(0)}, [&](V k) {
    return Sloped<V>{a + k, V(1)}.inverse() * x;
  });
  const Sloped<V> first = {(x - a) + V(1), V(-1)};
  const Sloped<V> fraction = sum_fraction<kSlope>(active - active * lower, first, [&](V k) {
    return Level<V>{{k * (a - k), k}, first + (k + k)};
  });
  return {select(lower > V(0), series.value, fraction.value),
          select(lower > V(0), series.slope, fraction.slope)};
}

// The sum in Temme's expansion of the gamma distribution about the normal one, by the recurrence
// of Gil, Segura and Temme (2012). The table is Taylor's, of eta / d in eta.
template <class V>
SAMEBITS_INLINE V temme_sum(V eta, V a) {
  constexpr double kTaylor[] = {
      -0x1.5555555555555p-2,  0x1.5555555555555p-4,   -0x1.e573ac901e574p-7,
      0x1.2f684bda12f68p-10,  0x1.71de3a556c734p-12,  -0x1.76e06fec7273bp-13,
      0x1.48c5892f7cd83p-15,  -0x1.255370652afc1p-19, -0x1.f1b22f594c6b5p-20,
      0x1.bd6d21e4b4109p-21,  -0x1.7b5f9a2d0465cp-23, 0x1.ccf5ceb7f0d9fp-28,
      0x1.6097d55c37c1cp-27,  -0x1.2d2197c7a2faap-28, 0x1.f6e66d24d5c8ap-31,
      -0x1.c0d9b6edf2b0bp-36, -0x1.0070a87340428p-34, 0x1.ac9475c463659p-36,
      -0x1.61ca701fd754ap-38};
  const V inverse = V(1) / a;
  V sum(0);
  V next(0);
  V after_next(0);
  for (int n = sizeof(kTaylor) / sizeof(double) - 1; n >= 0; --n) {
    const V coefficient = fma(V(n + 2) * inverse, after_next, V(kTaylor[n]));
    sum = fma(sum, eta, coefficient);
    after_next = next;
    next = coefficient;
  }
  return sum;
}

// The upper tail for a < 1 and x < 2, where the lower one may be too near 1 to take from it.
template <class V>
SAMEBITS_INLINE V upper_tail_of_small_shape(V a, V x) {
  V sum(0);  // Of (-x)^k / (k! (a + k)), from k = 1.
  SAMEBITS_NO_UNROLL for (int k = 24; k > 0; --k) {
    sum = (sum + V(1) / (a + V(k))) * (x * V(-1.0 / k));
  }
  const V excess = expm1(fma(a, log(x), -log_small_factorial(a)));
  return -fma(fma(excess, a, a), sum, excess);
}

// The slope of a beta quantile near the mean, over x (1 - x) / a. It solves a linear differential
// equation in d, whose power series follows from a recurrence that is stable downward. An infinite
// total gives the gamma distribution's, over x / a.
template <class V>
SAMEBITS_INLINE V central_slope(V a, V total, V d) {
  const V share = V(1) / total;
  const V rest = V(1) / a - share;
  V sum(0);
  V next(0);
  V after_next(0);
  double sign = -1;
  SAMEBITS_NO_UNROLL for (int n = 36; n > 0; --n, sign = -sign) {
    const V carried = fma(V(n + 1) * rest, after_next, V(n) * (rest - share) * next);
    after_next = next;
    next = (carried + V(sign / n)) / fma(share, V(n - 1), V(1));
    sum = fma(sum, d, next);
  }
  return sum;
}

}  // namespace detail

// The regularized incomplete gamma function: the share of the distribution with shape a that lies
// below x, or above it unless `upper` is 0.
struct IncompleteGamma : Iteration<3> {
  static constexpr const char* kName = "incomplete_gamma";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V x, V upper) {
    using namespace detail;
    const V d = (x - a) / a;
    const V central = is_central(a, d);
    const V lower = flag<V>(x - a < V(1) - central);
    const V mass = exp(log_poisson(a, x));
    const V ratio = gamma_tail<false>(a, x, lower, V(1) - central).value;
    V tail = select(mass > V(0), mass * select(lower > V(0), ratio, a * ratio), V(0));
    if (any(central > V(0))) {
      const V shortfall = log_shortfall(d, d);
      const V normal = ScaledErfc::apply(sqrt(a * shortfall)) * V(0.5) * exp(-a * shortfall);
      const V sum = temme_sum(copysign(sqrt(shortfall + shortfall), d), a);
      tail = select(central > V(0), fma(select(lower > V(0), -mass, mass), sum, normal), tail);
    }
    const V wants_lower = flag<V>(upper == V(0));
    V result = select(lower == wants_lower, tail, V(1) - tail);
    if (const V small = flag<V>(a < V(1)) * lower * (V(1) - wants_lower); any(small > V(0))) {
      result = select(small > V(0), upper_tail_of_small_shape(a, x), result);
    }
    result = select(a == V(0), wants_lower, at_most(result, V(1)));
    const V inside = flag<V>(abs(a - x) > V(-1)) * flag<V>(a + x > V(0));  // Nor both infinite.
    return select(inside > flag<V>(at_most(a, x) < V(0)), result,
                  V(std::numeric_limits<double>::quiet_NaN()));
  }
};

// dx/da, where x keeps its place in the gamma distribution with shape a.
struct GammaSlope : Iteration<2> {
  static constexpr const char* kName = "gamma_slope";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V x) {
    using namespace detail;
    const V d = (x - a) / a;
    const V central = is_central(a, d);
    const V lower = flag<V>(x - a < V(1));
    const Sloped<V> tail = gamma_tail<true>(a, x, lower, V(1) - central);
    V slope = fma(log(x) - Digamma::apply(a + lower), tail.value, tail.slope) *
              select(lower > V(0), -x / a, x);
    if (any(central > V(0))) {
      const V endless(std::numeric_limits<double>::infinity());
      slope = select(central > V(0), central_slope(a, endless, d) * (x / a), slope);
    }
    return select(x == V(0), V(0), slope);
  }
};

// dx/da over 1 - x, where x keeps its place in the beta distribution with shapes a and total - a.
// The fraction is that of DiDonato and Morris (1992).
struct BetaSlope : Iteration<3> {
  static constexpr const char* kName = "beta_slope";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V a, V total) {
    using namespace detail;
    const V b = total - a;
    const V d = fma(x, total, -a) / a;
    const V central = is_central(a, d);
    // The upper tail is the lower one of the mirrored distribution, with shapes p and q at y.
    const auto is_lower = x * (total + V(2)) < a + V(1);
    const V lower = flag<V>(is_lower);
    const Sloped<V> p = {select(is_lower, a, b), lower};
    const Sloped<V> q = {select(is_lower, b, a), V(1) - lower};
    const V y = select(is_lower, x, V(1) - x);
    const V rest = select(is_lower, V(1) - x, x);
    const Sloped<V> gap = p * rest + q * -y + V(1);
    Sloped<V> inverse = (p + V(1)).inverse();  // Of p + 2k - 1.
    const Sloped<V> tail = sum_fraction<true>(V(1) - central, gap * inverse, [&](V k) {
      // The first level's factor p is left out, with that of the fraction's head.
      const V later = flag<V>(k > V(1));
      const Sloped<V> leading = (p * later + at_least(k - V(1), V(1))) * inverse;
      const Sloped<V> shared = (q + -k) * inverse * (k * y);
      inverse = (p + (k + k + V(1))).inverse();
      return Level<V>{leading * (Sloped<V>{total + (k - V(1)), V(1)} * y) * shared,
                      shared + k + (p + k) * inverse * (gap + fma(k, rest, k))};
    });
    const V weight = log(x) + (Digamma::apply(total) - Digamma::apply(a + lower));
    V slope = fma(weight, tail.value, tail.slope) * (select(is_lower, -x, x) / p.value);
    if (any(central > V(0)))
      slope = select(central > V(0), central_slope(a, total, d) * (x / a), slope);
    // A second shape that rounding has lost in the total leaves x no room to move.
    return select(x == V(0), V(0), select(b == V(0), V(0), slope));
  }
};

}  // namespace samebits::numerics
