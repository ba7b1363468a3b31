// Powers, and logarithms to other bases. Both need more of the natural logarithm's digits than the
// result keeps.
#pragma once

#include <limits>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {
namespace detail {

// The logarithm of a positive finite x with ten more bits, from the series of
// log(1 + f) = 2 atanh(s), where s = f / (2 + f).
template <class V>
SAMEBITS_INLINE TwoPart<V> two_part_log(V x) {
  const Split<V> parts = split(x);
  const TwoPart<V> divisor = exact_ordered_sum(V(2), parts.f);
  const V quotient = parts.f / divisor.high;
  const V rest = fma(-quotient, divisor.low, fma(-quotient, divisor.high, parts.f));
  const TwoPart<V> s = {quotient, rest / divisor.high};
  const TwoPart<V> square = s * s;
  V tail;
  if constexpr (kIsSingle<V>) {
    tail = horner(square.high, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  } else {
    tail = horner(square.high, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17,
                  2.0 / 19, 2.0 / 21, 2.0 / 23, 2.0 / 25);
  }
  const TwoPart<V> series = in_two_parts<V>(0x1.5555555555555p-1, 0x1.5555555555555p-55) +
                            TwoPart<V>{square.high * tail, square.low * tail};
  const TwoPart<V> ln2 = in_two_parts<V>(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56);
  return ln2 * TwoPart<V>{parts.n, V(0)} +
         (TwoPart<V>{s.high + s.high, s.low + s.low} + square * s * series);
}

}  // namespace detail

// factor * log(x), within 1 ULP, and exact at the base's own powers.
template <class V>
SAMEBITS_INLINE V log_times(V x, const TwoPart<V>& factor) {
  const TwoPart<V> y = detail::two_part_log(x) * factor;
  return detail::with_log_edges(x, y.high + y.low);
}

// x^y, within 2 ULP, with the special cases of C's pow.
template <class V>
SAMEBITS_INLINE V power(V x, V y) {
  using namespace detail;
  using Limits = std::numeric_limits<Lane<V>>;
  const V a = abs(x);
  const TwoPart<V> log = two_part_log(a);
  const TwoPart<V> exponent =
      TwoPart<V>{with_log_edges(a, log.high), log.low} * TwoPart<V>{y, V(0)};
  Reduced<V> reduced = reduce_any(exponent.high);
  // Past the range, the low part may be large or NaN.
  reduced.r = reduced.r + select(abs(exponent.high) < V(1024), exponent.low, V(0));
  const V magnitude = select(a == V(1), a, exp_of(reduced));

  const V half = y * V(0.5F);
  const V at_integer = select(nearest_integer(half) == half, magnitude, copysign(magnitude, x));
  const V of_negative = select(a == V(Limits::infinity()), magnitude, V(Limits::quiet_NaN()));
  const V elsewhere = select(x < V(0), of_negative, magnitude);
  return select(y == V(0), V(1), select(nearest_integer(y) == y, at_integer, elsewhere));
}

}  // namespace samebits::numerics
