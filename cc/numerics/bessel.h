// The modified Bessel functions of the first kind, of orders 0 and 1, within 6 ULP. Each is times
// e^-|x| unless `scaled` is 0. The polynomials are fitted as those of exponential.h are.
#pragma once

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {
namespace detail {

// `near` is the function for a < 8, and `far` is it times sqrt(a) e^-a from there.
template <class V>
SAMEBITS_INLINE V join_bessel(V a, V near, V far, V scaled) {
  const auto is_near = a < V(8);
  const auto is_plain = scaled == V(0);
  const V bounded = select(is_plain, at_most(a, V(1024)), a);
  const V exponent = select(is_plain, select(is_near, V(0), bounded), select(is_near, -a, V(0)));
  // e^a overflows before the function does, so a factor of e^8 comes last.
  const auto is_huge = exponent > V(64);
  const V power = exp(select(is_huge, exponent - V(8), exponent));
  const V last = select(is_huge, constant<V>(2980.957987F, 2980.9579870417283), V(1));
  return select(is_near, near, far / sqrt(bounded)) * power * last;
}

}  // namespace detail

struct BesselI0 : Pointwise<2> {
  static constexpr const char* kName = "i0";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V scaled) {
    const V s = x * x;
    const V t = V(1) / abs(x);
    V near;
    V far;
    if constexpr (kIsSingle<V>) {
      near = horner(s, 0x1.000002p-2F, 0x1.ffffb2p-7F, 0x1.c71ffp-12F, 0x1.c6f90cp-18F,
                    0x1.24014cp-24F, 0x1.fcf6c4p-32F, 0x1.715594p-39F, 0x1.a9e2b8p-48F,
                    0x1.05e5a6p-54F);
      far = horner(t, 0x1.988454p-2F, 0x1.98834p-5F, 0x1.cac4p-6F, 0x1.05aaf4p-5F, 0x1.8c25fap-11F,
                   0x1.621986p-2F);
    } else {
      near = horner(s, 0x1p-2, 0x1.ffffffffffffcp-7, 0x1.c71c71c71c7b9p-12, 0x1.c71c71c71b4bp-18,
                    0x1.23456789be2adp-24, 0x1.02e85c0735058p-31, 0x1.522a44199b65ap-39,
                    0x1.522a418fb042bp-47, 0x1.0b31500cef9aep-55, 0x1.55ff812dd4858p-64,
                    0x1.69e4345f94d3ap-73, 0x1.40b275d688c31p-82, 0x1.f2362e65194e5p-92,
                    0x1.11a1153835b7bp-101, 0x1.1b728d82eb85dp-110);
      far = horner(
          t, 0x1.9884533d4365p-2, 0x1.9884533d4697p-5, 0x1.cb94dd9372046p-6, 0x1.debb22bf4e4e5p-6,
          0x1.6e858b9a32fa9p-5, 0x1.7175cfa7ab5edp-4, 0x1.53b0510033e97p-2, -0x1.8599a77e11a26p3,
          0x1.03025cfa66285p10, -0x1.cb1f5aed58398p15, 0x1.2e4a16c4ee852p21, -0x1.2ec688e2d332ep26,
          0x1.d4e0401eb9ed1p30, -0x1.1b2b3178f6766p35, 0x1.0bb3534e529e2p39, -0x1.8b955597bd495p42,
          0x1.c5e274b13fa3ap45, -0x1.8f4e6f73d222ap48, 0x1.07c76af6e9d0dp51, -0x1.f9d445e777ae9p52,
          0x1.4c0fd674ae58ep54, -0x1.0ae748b3ef1bap55, 0x1.8c2a282fb7f0cp54);
    }
    return detail::join_bessel(abs(x), fma(s, near, V(1)), far, scaled);
  }
};

struct BesselI1 : Pointwise<2> {
  static constexpr const char* kName = "i1";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V scaled) {
    const V s = x * x;
    const V t = V(1) / abs(x);
    V near;
    V far;
    if constexpr (kIsSingle<V>) {
      near = horner(s, 0x1p-4F, 0x1.55554ap-9F, 0x1.c71dbap-15F, 0x1.6c0916p-21F, 0x1.84ede8p-28F,
                    0x1.2484d6p-35F, 0x1.697ea6p-43F, 0x1.a12cb8p-52F, 0x1.8f8ffcp-59F);
      far = horner(t, 0x1.988454p-2F, -0x1.3264ecp-3F, -0x1.7d282ap-5F, -0x1.81151ap-5F,
                   0x1.0c1858p-6F, -0x1.e2c286p-2F);
    } else {
      near = horner(s, 0x1.ffffffffffffbp-5, 0x1.55555555555e9p-9, 0x1.c71c71c71afd1p-15,
                    0x1.6c16c16c33bb6p-21, 0x1.845c8a0a48ea8p-28, 0x1.27e4fb9db15d7p-35,
                    0x1.522a410b3fff4p-43, 0x1.2c97806e1cd2cp-51, 0x1.ab7ef55c2b743p-60,
                    0x1.f19eb66eead18p-69, 0x1.e0e4c9a3f51b7p-78, 0x1.9591eccd8e2e9p-87,
                    0x1.da46929e85ee4p-97, 0x1.0cb8fe08a11d9p-105);
      far = horner(t, 0x1.9884533d43651p-2, -0x1.32633e6df3383p-3, -0x1.7efc0e027828fp-5,
                   -0x1.4f1c91be74577p-5, -0x1.d741b57c90eebp-5, -0x1.c2dabc203a57fp-4,
                   -0x1.9d6bb36135a9dp-2, 0x1.d3662e8c6d0c5p3, -0x1.2a34b9324a468p10,
                   0x1.0227d45318057p16, -0x1.4e9405871f5e7p21, 0x1.4b438f1266b64p26,
                   -0x1.fc77a0e7132f2p30, 0x1.30ead2d5c6442p35, -0x1.1e97741b41c82p39,
                   0x1.a56ea06214513p42, -0x1.e183ec4592dfep45, 0x1.a61057c763b4dp48,
                   -0x1.15e8e18e5b3a2p51, 0x1.09b1316b56dbdp53, -0x1.5bed81c3e43f3p54,
                   0x1.16fe48b264c4bp55, -0x1.9d367cd6dceffp54);
    }
    return copysign(detail::join_bessel(abs(x), x * fma(s, near, V(0.5F)), far, scaled), x);
  }
};

}  // namespace samebits::numerics
