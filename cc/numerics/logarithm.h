// log and its relatives. The polynomial is fitted as those of exponential.h are.
#pragma once

#include <limits>

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {
namespace detail {

template <class V>
SAMEBITS_INLINE V from_bits(Bits<Lane<V>> bits) {
  return V(std::bit_cast<Lane<V>>(bits));
}

// 2^n (1 + f), with 1 + f from the root of one half to twice that. Both n and f are exact.
template <class V>
struct Split {
  V n;
  V f;
};

// x 2^shift, for a positive normal x.
template <class V>
SAMEBITS_INLINE Split<V> split_normal(V x, V shift) {
  using T = Lane<V>;
  constexpr auto kRoot = std::bit_cast<Bits<T>>(static_cast<T>(0x1.6a09e6p-1F));
  constexpr Bits<T> kUnit = Bits<T>{1} << kFractionBits<T>;
  const V moved = add_bits(x, from_bits<V>(std::bit_cast<Bits<T>>(T{1}) - kRoot));
  const V biased = add_bits(shift_out_of_exponent(moved), constant<V>(0x1.8p23F, 0x1.8p52));
  return {biased - (rounder<V>() - shift),
          add_bits(and_bits(moved, from_bits<V>(kUnit - 1)), from_bits<V>(kRoot)) - V(1)};
}

// A positive finite x.
template <class V>
SAMEBITS_INLINE Split<V> split(V x) {
  const auto tiny = x < V(std::numeric_limits<Lane<V>>::min());
  return split_normal(select(tiny, x * V(0x1p64F), x), select(tiny, V(-64), V(0)));
}

// y where x is positive and finite, and elsewhere what any logarithm of x is.
template <class V>
SAMEBITS_INLINE V with_log_edges(V x, V y) {
  using Limits = std::numeric_limits<Lane<V>>;
  const V edge = select(x == V(0), V(-Limits::infinity()), V(Limits::quiet_NaN()));
  return select(x > V(0), select(x == V(Limits::infinity()), x, y), edge);
}

template <class V>
SAMEBITS_INLINE V log_of(const Split<V>& x) {
  const V n = x.n;
  const V f = x.f;
  V curvature;  // (log(1 + f) - f) / f^2.
  if constexpr (kIsSingle<V>) {
    curvature =
        horner(f, -0x1.fffff8p-2F, 0x1.55555p-2F, -0x1.000432p-2F, 0x1.99a412p-3F, -0x1.5425bcp-3F,
               0x1.226eep-3F, -0x1.0f40fap-3F, 0x1.085a9ep-3F, -0x1.382fd6p-4F);
  } else {
    curvature = horner(f, -0x1p-1, 0x1.5555555555572p-2, -0x1.ffffffffffeb3p-3,
                       0x1.9999999993f38p-3, -0x1.5555555567922p-3, 0x1.24924927b35bbp-3,
                       -0x1.fffffff673d8cp-4, 0x1.c71c700eaf3d3p-4, -0x1.99999a0df1127p-4,
                       0x1.745d5be97a59dp-4, -0x1.555587eeba629p-4, 0x1.3b0d50a6b3c28p-4,
                       -0x1.24881a03bde44p-4, 0x1.116a9e474439cp-4, -0x1.00dbecac8fdd6p-4,
                       0x1.dca8967745b97p-5, -0x1.b3dd03f500b9p-5, 0x1.bad5775c8c6e9p-5,
                       -0x1.016f2d18a0f52p-4, 0x1.d588e1ce5b9abp-5, -0x1.91663e0b0092ap-6);
  }
  const V low = fma(f * f, curvature, n * constant<V>(0x1.7f7d1cp-20F, -0x1.8432a1b0e2634p-43));
  return fma(n, constant<V>(0x1.62e4p-1F, 0x1.62e42fefa4p-1), f + low);
}

}  // namespace detail

// The natural logarithm, within 1.5 ULP.
template <class V>
SAMEBITS_INLINE V log(V x) {
  return detail::with_log_edges(x, detail::log_of(detail::split(x)));
}

// log(1 + x), within 2.5 ULP: the logarithm of the rounded sum, corrected by what rounding lost.
template <class V>
SAMEBITS_INLINE V log1p(V x) {
  using namespace detail;
  const V sum = V(1) + x;
  const V y = log_of(split_normal(sum, V(0))) + (x - (sum - V(1))) / sum;
  return select(x == V(0), x, with_log_edges(sum, y));
}

// |x|^p for a finite p other than zero. The error grows with |p log x|, which norms can bear.
template <class V>
SAMEBITS_INLINE V magnitude_power(V x, V p) {
  return exp(p * log(abs(x)));
}

}  // namespace samebits::numerics
