// log, and powers. The polynomial is fitted as those of exponential.h are.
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

// log(x 2^shift), for a positive normal x.
template <class V>
SAMEBITS_INLINE V log_of_normal(V x, V shift) {
  using T = Lane<V>;
  constexpr auto kRoot = std::bit_cast<Bits<T>>(static_cast<T>(0x1.6a09e6p-1F));  // Of one half.
  constexpr Bits<T> kUnit = Bits<T>{1} << kFractionBits<T>;
  // x = 2^n (1 + f), with 1 + f from the root to twice the root. Both n and f are exact.
  const V moved = add_bits(x, from_bits<V>(std::bit_cast<Bits<T>>(T{1}) - kRoot));
  const V f = add_bits(and_bits(moved, from_bits<V>(kUnit - 1)), from_bits<V>(kRoot)) - V(1);
  const V biased = add_bits(shift_out_of_exponent(moved), constant<V>(0x1.8p23F, 0x1.8p52));
  const V n = biased - (rounder<V>() - shift);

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
  using Limits = std::numeric_limits<Lane<V>>;
  const auto tiny = x < V(Limits::min());
  const V y = detail::log_of_normal(select(tiny, x * V(0x1p64F), x), select(tiny, V(-64), V(0)));
  const V edge = select(x == V(0), V(-Limits::infinity()), V(Limits::quiet_NaN()));
  return select(x > V(0), select(x == V(Limits::infinity()), x, y), edge);
}

// |x|^p for a finite p other than zero. The error grows with |p log x|, which norms can bear.
template <class V>
SAMEBITS_INLINE V magnitude_power(V x, V p) {
  return exp(p * log(abs(x)));
}

}  // namespace samebits::numerics
