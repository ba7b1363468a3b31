// exp and its relatives. Each takes any input, and is within the stated distance of the exact
// result in both precisions, subnormal results included. docs/numerics.md has the measured errors.
//
// The polynomials are weighted minimax fits, refitted as each leading coefficient is rounded.
#pragma once

#include "samebits/numerics/lane.h"

namespace samebits::numerics {
namespace detail {

// Adding this rounds to an integer n, and leaves n plus the exponent bias in the low bits.
template <class V>
SAMEBITS_INLINE V rounder() {
  return constant<V>(0x1.8p23F + 127, 0x1.8p52 + 1023);
}

// 2^n, for an integer n whose power is a normal number.
template <class V>
SAMEBITS_INLINE V power_of_two(V n) {
  return shift_into_exponent(n + rounder<V>());
}

// x = n ln 2 + r, with |r| <= ln(2) / 2.
template <class V>
struct Reduced {
  SAMEBITS_INLINE explicit Reduced(V x)
      : biased(fma(x, constant<V>(0x1.715476p0F, 0x1.71547652b82fep0), rounder<V>())),
        n(biased - rounder<V>()),
        r_high(fma(n, constant<V>(-0x1.62e4p-1F, -0x1.62e42fefa4p-1), x)),
        r(fma(n, minus_ln2_low(), r_high)) {}

  SAMEBITS_INLINE static V minus_ln2_low() {
    return constant<V>(-0x1.7f7d1cp-20F, 0x1.8432a1b0e2634p-43);
  }

  // (e^r - 1 - r) / r^2.
  SAMEBITS_INLINE V curvature() const {
    if constexpr (kIsSingle<V>) {
      return horner(r, 0x1.fffffep-2F, 0x1.5554b2p-3F, 0x1.555708p-5F, 0x1.12267p-7F,
                    0x1.6b846cp-10F);
    } else {
      return horner(r, 0x1p-1, 0x1.5555555555559p-3, 0x1.5555555555552p-5, 0x1.111111110f666p-7,
                    0x1.6c16c16c18589p-10, 0x1.a01a01aff9bc7p-13, 0x1.a01a0199b8f19p-16,
                    0x1.71ddf82b89691p-19, 0x1.27e4fad1fa26fp-22, 0x1.af5ef858f80b4p-26,
                    0x1.1f3edb5667196p-29);
    }
  }

  SAMEBITS_INLINE V exp_r() const { return fma(r * r, curvature(), r) + V(1); }

  V biased;  // n + rounder.
  V n;
  V r_high;  // Exact, since the high part of ln 2 has few bits.
  V r;
};

// Past these, e^x is +0 or infinite.
template <class V>
SAMEBITS_INLINE V underflow_limit() {
  return constant<V>(-104.5F, -746.0);
}
template <class V>
SAMEBITS_INLINE V overflow_limit() {
  return constant<V>(89.0F, 709.9);
}

// Past this, e^-x is lost when it is added to 1.
template <class V>
SAMEBITS_INLINE V negligible_limit() {
  return constant<V>(20.0F, 40.0);
}

// e^x for x from the underflow limit to 0. The power of two is applied in two factors, so that a
// subnormal result is rounded by the last product alone.
template <class V>
SAMEBITS_INLINE V exp_of_negative(V x) {
  const Reduced<V> reduced(x);
  return (reduced.exp_r() * shift_into_exponent(reduced.biased + V(64))) * V(0x1p-64F);
}

// e^x - 1 for x from minus the negligible limit to the overflow limit.
template <class V>
SAMEBITS_INLINE V bounded_expm1(V x) {
  const Reduced<V> reduced(x);
  const V low =
      fma(reduced.r * reduced.r, reduced.curvature(), reduced.n * reduced.minus_ln2_low());
  // Half of 2^n, as 2^n itself can overflow. The leading terms cancel before `low` joins them.
  const V scale = shift_into_exponent(reduced.biased - V(1));
  const V half = fma(scale, low, fma(scale, reduced.r_high, scale - V(0.5F)));
  // Halving would cost a subnormal its last bit, and -0 its sign.
  return select(abs(x) < V(0x1p-60F), x, half + half);
}

template <class V>
SAMEBITS_INLINE Reduced<V> reduce_any(V x) {
  return Reduced<V>(at_most(at_least(x, underflow_limit<V>()), overflow_limit<V>()));
}

template <class V>
SAMEBITS_INLINE V exp_of(const Reduced<V>& reduced) {
  // 2^n may be out of range, but both of its halves are normal.
  const V half = fma(reduced.n, V(0.5F), rounder<V>());
  const V rest = reduced.n - (half - rounder<V>());
  return (reduced.exp_r() * shift_into_exponent(half)) * power_of_two(rest);
}

}  // namespace detail

// e^x, within 1.5 ULP.
template <class V>
SAMEBITS_INLINE V exp(V x) {
  return detail::exp_of(detail::reduce_any(x));
}

// e^x - 1, within 1.5 ULP.
template <class V>
SAMEBITS_INLINE V expm1(V x) {
  using namespace detail;
  return bounded_expm1(at_most(at_least(x, -negligible_limit<V>()), overflow_limit<V>()));
}

// tanh x, within 2.5 ULP: an odd polynomial near zero, and 1 - 2 / (e^2x + 1) beyond.
template <class V>
SAMEBITS_INLINE V tanh(V x) {
  using namespace detail;
  const V a = at_most(abs(x), negligible_limit<V>());
  const V s = a * a;
  V series;
  if constexpr (kIsSingle<V>) {
    series = horner(s, -0x1.555548p-2F, 0x1.110c66p-3F, -0x1.b907d2p-5F, 0x1.5826cep-6F,
                    -0x1.94d97ap-8F);
  } else {
    series = horner(s, -0x1.555555555554cp-2, 0x1.111111111036dp-3, -0x1.ba1ba1b93ed1bp-5,
                    0x1.664f484b199dbp-6, -0x1.226e2d3629166p-7, 0x1.d6d24efbaa215p-9,
                    -0x1.7d8becedbb469p-10, 0x1.34633e3426fa1p-11, -0x1.e822b0e31b1a9p-13,
                    0x1.59b25f5dc50b5p-14, -0x1.3dba9792c2cddp-16);
  }
  const Reduced<V> reduced(a + a);
  const V far = V(1) - V(2) / fma(reduced.exp_r(), shift_into_exponent(reduced.biased), V(1));
  return copysign(select(a < V(0.5625F), fma(a * s, series, a), far), x);
}

// 1 / (1 + e^-x), within 2.5 ULP.
template <class V>
SAMEBITS_INLINE V sigmoid(V x) {
  using namespace detail;
  const V e = exp_of_negative(at_least(copysign(x, V(-1)), underflow_limit<V>()));
  return select(x < V(0), e, V(1)) / (V(1) + e);
}

// x where it is positive, and alpha (e^x - 1) elsewhere.
template <class V>
SAMEBITS_INLINE V elu(V x, V alpha) {
  using namespace detail;
  // The lanes of a positive x compute a value that is not used.
  return select(x > V(0), x, alpha * bounded_expm1(at_least(x, -negligible_limit<V>())));
}

// Derivatives, from the function's result y.
template <class V>
SAMEBITS_INLINE V tanh_slope(V y) {
  return fma(-y, y, V(1));
}

template <class V>
SAMEBITS_INLINE V sigmoid_slope(V y) {
  return y * (V(1) - y);
}

}  // namespace samebits::numerics
