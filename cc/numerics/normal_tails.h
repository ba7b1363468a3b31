// The tails of the normal distribution. Polynomials and their quotients are fitted as the
// polynomials of exponential.h are.
#pragma once

#include <limits>

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {

// e^(x^2) erfc(x) at |x|, within 3 ULP.
struct ScaledErfc : Pointwise<1> {
  static constexpr const char* kName = "scaled_erfc";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V a = at_most(abs(x), constant<V>(0x1p14F, 0x1p30));
    V rest;  // It falls as 1 / 2a, so its own error counts for little.
    if constexpr (kIsSingle<V>) {
      rest = horner(a, 0x1.20dd76p-1F, 0x1.1cfceap-1F, 0x1.1b9c7cp-2F, 0x1.37580ep-4F,
                    0x1.46ec56p-7F) /
             horner(a, 0x1p0F, 0x1.a17296p0F, 0x1.4495ccp0F, 0x1.25badcp-1F, 0x1.375b94p-3F,
                    0x1.46ec06p-6F);
    } else {
      rest = horner(a, 0x1.20dd750429b6dp-1, 0x1.02727fc845dbep0, 0x1.d70b6082a8946p-1,
                    0x1.1669ad968858p-1, 0x1.d01786c39ca31p-3, 0x1.18e7024832ef8p-4,
                    0x1.ecd37ff7c2161p-7, 0x1.2ea38cde89de7p-9, 0x1.db38300b0bcbfp-13,
                    0x1.7065d20439fc9p-17) /
             horner(a, 0x1p0, 0x1.377c07065bbb5p1, 0x1.765ee8e4b5335p1, 0x1.200f90838f788p1,
                    0x1.37c83d26dd99dp0, 0x1.ee32843c12981p-2, 0x1.224ada65012b7p-3,
                    0x1.f4406099b2d91p-6, 0x1.3013f2b2e4f9cp-8, 0x1.db38300aa6612p-12,
                    0x1.7065d20440c3ap-16);
    }
    return constant<V>(0x1.20dd76p-1F, 0x1.20dd750429b6dp-1) / (abs(x) + rest);
  }
};

// y e^(rate x^2) within 3 ULP, for a rate that is 1/2 or 1 in magnitude. exp would magnify the
// square's rounding error, so that is taken into y.
struct TimesGaussian : Pointwise<3> {
  static constexpr const char* kName = "times_gaussian";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V y, V x, V rate) {
    const V a = at_most(abs(x), V(64));
    const TwoPart<V> exponent = exact_product(a * rate, a);
    return fma(y, exponent.low, y) * exp(exponent.high);
  }
};

// The z below which a standard normal value lies with probability p, within 4 ULP. Random numbers
// make do with normal_quantile, which is quicker.
struct Ndtri : Pointwise<1> {
  static constexpr const char* kName = "ndtri";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V p) {
    const V w = -log(V(4) * fma(-p, p, p));
    const V root = sqrt(w);
    const V s = root - V(2);
    V near;  // z / (2p - 1) - sqrt(pi / 2).
    V far;   // z / (2p - 1) - 1.5 root.
    if constexpr (kIsSingle<V>) {
      near = horner(w, -0x1.3b2d82p-26F, 0x1.4ffe12p-2F, 0x1.0b84aep-6F, -0x1.af1a02p-9F,
                    -0x1.9dd0bcp-13F, 0x1.3fc124p-14F, -0x1.52892ap-22F, -0x1.4efebcp-20F,
                    0x1.a1109ep-24F);
      far = horner(s, -0x1.7c3348p-2F, -0x1.32525ep-1F, -0x1.15a9bp-1F, -0x1.09234cp-1F,
                   -0x1.eee26cp-3F, -0x1.939e64p-3F, -0x1.3babfp-5F, -0x1.12cc8p-8F) /
            horner(s, 0x1p0F, 0x1.0cefe2p0F, 0x1.4d2084p0F, 0x1.b0b6ap-1F, 0x1.062038p-1F,
                   0x1.51a89ap-2F, 0x1.92cc42p-5F);
    } else {
      near = horner(w, -0x1.1ba98b3f3cf5p-54, 0x1.4ffddeaa22e94p-2, 0x1.0b9a8ec59e1c1p-6,
                    -0x1.b0d7e3608fb9ap-9, -0x1.7bc0e69fc0377p-13, 0x1.147b966759fe8p-14,
                    0x1.7f6313cd261a5p-19, -0x1.8047c6a50218fp-20, -0x1.c96a08ce9c205p-25,
                    0x1.18c932bedde8bp-25, 0x1.a839d8e3c6abp-31, -0x1.4bcede98c100bp-31,
                    -0x1.235b48c48d02bp-34, 0x1.ae4d2686f79f9p-36, 0x1.43a85b01e758ap-40,
                    -0x1.3be7d68e361bbp-40, 0x1.8f500de3736bp-43, -0x1.cfb2654a2499cp-47,
                    0x1.b63b43b458e4cp-52);
      far = horner(s, -0x1.7c3347d1b6c57p-2, -0x1.f9221d545035ep-3, -0x1.269b01a50dda1p-3,
                   -0x1.1be4f3a5b8d77p-2, 0x1.39f0c3f14fa88p-6, -0x1.bee434edfca78p-4,
                   0x1.3f93be34079a1p-7, -0x1.4a4ef1ef94597p-6, 0x1.23d35d1d5ad63p-11,
                   -0x1.2341c877f1d42p-9, -0x1.921e4a95a2fcp-14, -0x1.55352cac5039ep-13,
                   -0x1.7c9efc15bfeffp-16, -0x1.e7d25d8411175p-18, -0x1.bb6bf741dd80bp-20,
                   -0x1.995710e66219bp-22, -0x1.40152890358c3p-25, -0x1.256a865bab04fp-30,
                   -0x1.f56e83ff1cb6cp-38) /
            horner(s, 0x1p0, 0x1.a7cd3939177e9p-4, 0x1.84ab8913e0d95p-1, 0x1.87d35bc3ecbc7p-4,
                   0x1.f408503911423p-3, 0x1.6d811b95a7772p-5, 0x1.791ee7ef32587p-5,
                   0x1.655efff28edfep-7, 0x1.8c692e501fcbp-8, 0x1.a4e4eb38dfef2p-10,
                   0x1.3de41c2da4bap-11, 0x1.1e017793dafeap-13, 0x1.d97d3d59dabebp-15,
                   0x1.259d72cbe7b6ap-18, 0x1.b133a47b58f15p-19, 0x1.b3bf5f7ea74f2p-22,
                   0x1.a5c21cc5d0d96p-27, 0x1.6d547b65d12d4p-34);
    }
    const V ratio = select(w < V(4), near + constant<V>(0x1.40d932p0F, 0x1.40d931ff62706p0),
                           fma(root, V(1.5F), far));
    return fma(p, V(2), V(-1)) * select(w == V(std::numeric_limits<Lane<V>>::infinity()), w, ratio);
  }
};

}  // namespace samebits::numerics
