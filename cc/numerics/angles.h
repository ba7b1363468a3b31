// Angles and lengths in the plane. The polynomials are fitted as those of exponential.h are.
#pragma once

#include <limits>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {
namespace detail {

template <class V>
SAMEBITS_INLINE TwoPart<V> quarter_turn() {
  return in_two_parts<V>(0x1.921fb54442d18p0, 0x1.1a62633145c07p-54);
}

}  // namespace detail

// The angle of the point (x, y), within 2 ULP, with the special cases of C's atan2.
struct Atan2 : Pointwise<2> {
  static constexpr const char* kName = "atan2";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V y, V x) {
    const V a = abs(y);
    const V b = abs(x);
    const auto steep = a > b;
    const V diagonal = select(a == V(0), a, V(1));
    const V t = select(a == b, diagonal, select(steep, b, a) / select(steep, a, b));
    const V s = t * t;
    V series;  // (atan t - t) / t^3.
    if constexpr (kIsSingle<V>) {
      series = horner(s, -0x1.5554dap-2F, 0x1.99788ep-3F, -0x1.23079p-3F, 0x1.b4c6dcp-4F,
                      -0x1.351e1ep-4F, 0x1.61776cp-5F, -0x1.0b861cp-6F, 0x1.7d8592p-9F);
    } else {
      series = horner(s, -0x1.5555555555447p-2, 0x1.9999999983b9dp-3, -0x1.2492491f910c6p-3,
                      0x1.c71c709aaef84p-4, -0x1.745d01fc0466dp-4, 0x1.3b12b0c9b0e93p-4,
                      -0x1.11088dcb34c77p-4, 0x1.e1777887f1a8bp-5, -0x1.ad3051280a3fep-5,
                      0x1.7edcd8f29902ep-5, -0x1.4f350aa30cf57p-5, 0x1.16f9daae9fac1p-5,
                      -0x1.a6dbd743f6e62p-6, 0x1.15e0351f8aa68p-6, -0x1.2c84085ce441ep-7,
                      0x1.f86f9f34de53cp-9, -0x1.306cb1a3ad223p-10, 0x1.d2606d8de8c22p-13,
                      -0x1.52c1dd19bbfd7p-16);
    }
    const V side = copysign(V(1), x);
    const V rest = fma(t * s, series, t) * select(steep, -side, side);
    const V quarters = select(steep, V(1), V(1) - side);
    const TwoPart<V> quarter = detail::quarter_turn<V>();
    return copysign(fma(quarters, quarter.high, fma(quarters, quarter.low, rest)), y);
  }
};

namespace detail {

// So many quarter turns, plus `weight` times an angle of at most pi / 6. That is the arcsine of `a`
// unless it is steep, and else half its arccosine.
template <class V, class Mask>
SAMEBITS_INLINE V turn_by_arc(V a, Mask steep, V quarters, V weight) {
  const V s = select(steep, fma(a, V(-0.5F), V(0.5F)), a * a);
  const V t = select(steep, sqrt(s), a) * weight;
  V series;  // (asin r - r) / r^3, where s is r^2.
  if constexpr (kIsSingle<V>) {
    series =
        horner(s, 0x1.5555cap-3F, 0x1.33016ap-4F, 0x1.748a2cp-5F, 0x1.8bb536p-6F, 0x1.59cc92p-5F);
  } else {
    series = horner(s, 0x1.5555555555387p-3, 0x1.333333336f874p-4, 0x1.6db6db41d4d5ep-5,
                    0x1.f1c72c6cf691ap-6, 0x1.6e89ef8282f54p-6, 0x1.1c6c27380a8cbp-6,
                    0x1.c6f8884c16639p-7, 0x1.8ee4605271f4ep-7, 0x1.aab6110483859p-8,
                    0x1.40b03bb2b811cp-6, -0x1.0af23d1070d22p-6, 0x1.05cd75ee7e423p-5);
  }
  const TwoPart<V> quarter = quarter_turn<V>();
  return fma(quarters, quarter.high, t) + fma(t * s, series, quarters * quarter.low);
}

}  // namespace detail

// These two are within 2.5 ULP.
struct Asin : Pointwise<1> {
  static constexpr const char* kName = "asin";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const auto steep = abs(x) > V(0.5F);
    return copysign(
        detail::turn_by_arc(abs(x), steep, select(steep, V(1), V(0)), select(steep, V(-2), V(1))),
        x);
  }
};

struct Acos : Pointwise<1> {
  static constexpr const char* kName = "acos";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const auto steep = abs(x) > V(0.5F);
    const V side = copysign(V(1), x);
    return detail::turn_by_arc(abs(x), steep, select(steep, V(1) - side, V(1)),
                               side * select(steep, V(2), V(-1)));
  }
};

// The root of x^2 + y^2, within 1.5 ULP. No square leaves the range, and an infinity beats a NaN.
struct Hypot : Pointwise<2> {
  static constexpr const char* kName = "hypot";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V y) {
    const V a = abs(x);
    const V b = abs(y);
    const V larger = select(a > b, a, b);
    const auto huge = larger > constant<V>(0x1p40F, 0x1p300);
    const auto tiny = larger < constant<V>(0x1p-40F, 0x1p-300);
    const V up = constant<V>(0x1p90F, 0x1p600);
    const V down = constant<V>(0x1p-90F, 0x1p-600);
    const V unit = select(huge, down, select(tiny, up, V(1)));
    const V p = larger * unit;
    const V q = select(a > b, b, a) * unit;
    const V length = sqrt(fma(p, p, q * q)) * select(huge, up, select(tiny, down, V(1)));
    const V infinity(std::numeric_limits<Lane<V>>::infinity());
    return select(a == infinity, a, select(b == infinity, b, length));
  }
};

// sin(pi x), within 2 ULP, and +0 at the integers.
struct SinPi : Pointwise<1> {
  static constexpr const char* kName = "sin_pi";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V n = nearest_integer(x);
    const V half = n * V(0.5F);
    const V r = select(nearest_integer(half) == half, x - n, n - x);
    V series;  // sin(pi r) / r - 3.
    if constexpr (kIsSingle<V>) {
      series = horner(r * r, 0x1.21fb52p-3F, -0x1.4abbc2p2F, 0x1.4668c8p1F, -0x1.324f2cp-1F,
                      0x1.3dd486p-4F);
    } else {
      series = horner(r * r, 0x1.21fb54442d184p-3, -0x1.4abbce625be5p2, 0x1.466bc6775a983p1,
                      -0x1.32d2cce621bd9p-1, 0x1.50783482d41c7p-4, -0x1.e3074cd05a697p-8,
                      0x1.e8f317933c31ep-12, -0x1.6f6f7a030cbc5p-16, 0x1.9bf2d8b16ab5p-21);
    }
    return fma(r, V(3), r * series);
  }
};

}  // namespace samebits::numerics
