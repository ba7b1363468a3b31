// The error function and its inverse. The polynomials are fitted as those of exponential.h are.
#pragma once

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"

namespace samebits::numerics {

// erf x, within 2.5 ULP: an odd polynomial near zero, and 1 - e^polynomial beyond.
template <class V>
SAMEBITS_INLINE V erf(V x) {
  using namespace detail;
  const V a = at_most(abs(x), constant<V>(4.0F, 6.0));
  V series;    // erf(a) / a - 1.
  V exponent;  // log(1 - erf(a)).
  if constexpr (kIsSingle<V>) {
    series = horner(a * a, 0x1.06eba6p-3F, -0x1.8127p-2F, 0x1.ce1fdp-4F, -0x1.b6e3eap-6F,
                    0x1.497864p-8F, -0x1.440506p-11F);
    exponent = horner(a - V(1), -0x1.d97fcp0F, -0x1.51c9b2p1F, -0x1.afab54p-1F, -0x1.546efp-5F,
                      0x1.4708fp-7F, -0x1.eed6d6p-10F, 0x1.a4b57ep-13F);
  } else {
    series = horner(a * a, 0x1.06eba8214db69p-3, -0x1.812746b0379fep-2, 0x1.ce2f21a0436e7p-4,
                    -0x1.b82ce312ae2c7p-6, 0x1.565bcd1297fb1p-8, -0x1.c02db4817326cp-11,
                    0x1.f9a32df91752ep-14, -0x1.f4d230331b628p-17, 0x1.b9d91ff1b1eaep-20,
                    -0x1.5e7efb3735afbp-23, 0x1.eaf5a44e87cdfp-27, -0x1.f1095e378d201p-31);
    exponent = horner(a - V(1), -0x1.d97fbf27aa2ap0, -0x1.51c9b0006c23cp1, -0x1.afabc11a29404p-1,
                      -0x1.5477f09ca25a9p-5, 0x1.48c9d413c1e6ep-7, -0x1.033f6a3546de6p-9,
                      0x1.f1b49dcc81a99p-13, 0x1.b8cbffc1364b7p-16, -0x1.c793da6f995f3p-16,
                      0x1.4274661223ac5p-17, -0x1.15e84faa29575p-19, 0x1.584177c00c1f9p-23,
                      0x1.5da1c482cd1a9p-24, -0x1.6a5fb25a8103dp-25, 0x1.73acb6c8b7082p-27,
                      -0x1.d7523544fbb9dp-30, 0x1.5ece98c5c6affp-33, -0x1.d6ab2d5911064p-38);
  }
  const Reduced<V> reduced(exponent);
  const V far = fma(-reduced.exp_r(), shift_into_exponent(reduced.biased), V(1));
  return copysign(select(a < V(0.875F), fma(a, series, a), far), x);
}

// The derivative of erf: 2 e^(-x^2) / sqrt(pi).
template <class V>
SAMEBITS_INLINE V erf_slope(V x) {
  const V a = at_most(abs(x), V(32));
  const V square = a * a;
  const V lost = fma(-a, a, square);  // exp would magnify the square's rounding error.
  const V factor = constant<V>(0x1.20dd76p0F, 0x1.20dd750429b6dp0);
  return exp(-square) * fma(lost, factor, factor);
}

// The z for which a standard normal value lies within z of zero with probability x: the inverse of
// erf(z / sqrt(2)), for |x| < 1. The relative error is below 2e-6 in float32 and 1e-11 in float64.
template <class V>
SAMEBITS_INLINE V normal_quantile(V x) {
  const V t = sqrt(V(4) - detail::log_of(detail::split_normal(fma(-x, x, V(1)), V(0))));
  if constexpr (kIsSingle<V>) {
    return x * horner(t - V(3), 0x1.787c94p1F, 0x1.d037d8p0F, -0x1.1581fcp-4F, -0x1.577962p-4F,
                      0x1.b7a49ap-4F, -0x1.71993cp-5F, -0x1.332ecep-6F, 0x1.c06aep-6F,
                      -0x1.43d0fcp-8F, -0x1.550464p-8F, 0x1.3f4f58p-9F, -0x1.df8494p-13F);
  } else {
    return x * horner(t - V(4), 0x1.2a9efa067830bp2, 0x1.a506650d901b5p0, -0x1.fb2e5b356f93ep-5,
                      0x1.1daf469968e5ap-6, -0x1.13ea840ea851cp-8, -0x1.fbd1aca92e64bp-15,
                      0x1.4b862c2a977e5p-10, -0x1.41d129a6cd9dep-10, 0x1.8d5cd99622f75p-11,
                      -0x1.3bd40f6a9195cp-12, 0x1.48be2c56813d3p-15, 0x1.81299bf08b4fap-15,
                      -0x1.934f2bd3bfbd3p-15, 0x1.cc01f81ffa98cp-16, -0x1.f0d8d5487bea5p-19,
                      -0x1.d505e5b4c3419p-18, 0x1.08bd49478ed68p-19, 0x1.4e4f68c2361adp-19,
                      -0x1.018bfe2f79935p-25, -0x1.c31ec54eb0014p-20, 0x1.31aa6a2c7b591p-22,
                      0x1.3d1385f24bb9ap-21, -0x1.a70f78537764p-23, -0x1.cae04405aea5ap-24,
                      0x1.d2d39f720f72p-25, 0x1.378a23ca44aa9p-27, -0x1.105d78f24c1adp-27,
                      -0x1.68afd1a61eb03p-38, 0x1.51fcaa4b1dd19p-31, -0x1.007b34074de97p-34,
                      -0x1.634c6d71bc71dp-36, 0x1.c1c3c9913b59ap-39);
  }
}

template <class V>
SAMEBITS_INLINE V over_root_two(V x) {
  return x * constant<V>(0x1.6a09e6p-1F, 0x1.6a09e667f3bcdp-1);
}

// The inverse of erf, with the relative error of normal_quantile.
template <class V>
SAMEBITS_INLINE V erfinv(V x) {
  using Limits = std::numeric_limits<Lane<V>>;
  const V edge = select(abs(x) == V(1), x * V(Limits::infinity()), V(Limits::quiet_NaN()));
  return select(abs(x) < V(1), over_root_two(normal_quantile(x)), edge);
}

}  // namespace samebits::numerics
