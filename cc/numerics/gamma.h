// The logarithm of the gamma function, and its first two derivatives. Lowerings reflect them to the
// arguments further left. The fits are made as those of exponential.h are.
#pragma once

#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {
namespace detail {

// log k!, for a real k from -1/16 to 7. Its two zeros are factors, so it loses no digit near them.
template <class V>
SAMEBITS_INLINE V log_small_factorial(V k) {
  V rest;
  if constexpr (kIsSingle<V>) {
    rest = horner(k, 0x1.2788dp-1F, 0x1.0af8bep0F, 0x1.320814p-1F, 0x1.e77414p-4F, 0x1.9a1956p-8F,
                  0x1.435736p-16F) /
           horner(k, 0x1p0F, 0x1.1da4c8p1F, 0x1.b6e398p0F, 0x1.10fa72p-1F, 0x1.f468b2p-5F,
                  0x1.ce7012p-10F);
  } else {
    rest = horner(k, 0x1.2788cfc6fb619p-1, 0x1.3f7099d5799eep1, 0x1.218984cccb146p2,
                  0x1.1e4a320127572p2, 0x1.50c8f1d64614cp1, 0x1.e30125fa4bdbbp-1,
                  0x1.a10373c305d8ep-3, 0x1.9e2c6f981c982p-6, 0x1.b1621f228aabcp-10,
                  0x1.965411bd27ea1p-15, 0x1.e0dce3101ff3bp-22, 0x1.0f392938a0297p-32) /
           horner(k, 0x1p0, 0x1.2fe679c761e9fp2, 0x1.32bfe608a3bbp3, 0x1.57cabda379159p3,
                  0x1.d511d34657323p2, 0x1.924738c62f9bap1, 0x1.b148ef266afe6p-1,
                  0x1.1d223ec23b99ap-3, 0x1.b1572cf1fe96fp-7, 0x1.5857d408d9cbdp-11,
                  0x1.ddd41d313324bp-17, 0x1.81ba67de6d1adp-24);
  }
  return fma(k, k, -k) * rest;
}

// What Stirling's formula lacks of log k!, and as much of log Gamma(k), from k = 7 on.
template <class V>
SAMEBITS_INLINE V stirling_error(V k) {
  const V t = V(1) / k;
  V series;
  if constexpr (kIsSingle<V>) {
    series = horner(t * t, 0x1.55553ap-4F, -0x1.6978bcp-9F);
  } else {
    series = horner(t * t, 0x1.5555555555508p-4, -0x1.6c16c168cebdap-9, 0x1.a019ed390cd9ep-11,
                    -0x1.3805d83827f55p-11, 0x1.b4d2c579ae363p-11, -0x1.9903e816f046p-10);
  }
  return t * series;
}

}  // namespace detail

// log |Gamma(x)| for x >= -1/16, within 8 ULP.
struct LogGamma : Pointwise<1> {
  static constexpr const char* kName = "log_gamma";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V logarithm = log(abs(x));
    const auto low = x < V(1);
    const V near =
        detail::log_small_factorial(select(low, x, x - V(1))) + select(low, -logarithm, V(0));
    const V offset = constant<V>(0.418938533F, 0.41893853320467274);  // (log(2 pi) - 1) / 2.
    const V far = fma(x - V(0.5F), logarithm - V(1), detail::stirling_error(x) + offset);
    return select(x < V(8), near, far);
  }
};

// Its derivative for x >= 0, within 8 ULP.
struct Digamma : Pointwise<1> {
  static constexpr const char* kName = "digamma";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V t = V(1) / x;
    const V s = t * t;
    V near;  // x digamma(x) / (x - zero).
    V far;   // x^2 (log x - 1 / 2x - digamma(x)).
    if constexpr (kIsSingle<V>) {
      near = horner(x, 0x1.5e4b18p-1F, 0x1.0fa7d8p1F, 0x1.c3edbp0F, 0x1.080aa8p-1F, 0x1.91c4d8p-5F,
                    0x1.f8afeep-11F) /
             horner(x, 0x1p0F, 0x1.d73514p0F, 0x1.0a5b56p0F, 0x1.b55daap-3F, 0x1.c8e00ap-7F,
                    0x1.60f354p-13F);
      far = horner(s, 0x1.5554e8p-4F, -0x1.0e49eep-7F);
    } else {
      near = horner(x, 0x1.5e4b1810ad60ep-1, 0x1.421c211c6af1p1, 0x1.86530092db25dp1,
                    0x1.b9e66f01f9fcp0, 0x1.072b701e63b5dp-1, 0x1.545d36de78c7dp-4,
                    0x1.d1a357f1d6589p-8, 0x1.341763e04649bp-12, 0x1.4397470de306ep-18,
                    0x1.485455f83d98ep-26) /
             horner(x, 0x1p0, 0x1.355966395cf28p1, 0x1.18641255a6b06p1, 0x1.f717ce8b8d51p-1,
                    0x1.e85c436435dffp-3, 0x1.045930b132caap-5, 0x1.2559aa310a0ffp-9,
                    0x1.3b355a907e4a1p-14, 0x1.0321e00b6ae79p-20, 0x1.718b0322835b3p-29);
      far = horner(s, 0x1.5555555555336p-4, -0x1.1111110bdc8acp-7, 0x1.04102ff5be23bp-8,
                   -0x1.11042680c7dfap-8, 0x1.eb7c322720e8ap-8, -0x1.1af0f65ea908fp-6);
    }
    const TwoPart<V> zero = in_two_parts<V>(0x1.762d86356be3fp0, 0x1.b86a722197829p-54);
    return select(x < V(8), fma(x - zero.high, near, -zero.low * near) / x,
                  log(x) - fma(s, far, V(0.5F) * t));
  }
};

// Its second derivative for x >= 0, within 3 ULP.
struct Trigamma : Pointwise<1> {
  static constexpr const char* kName = "trigamma";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V a = at_most(x, constant<V>(0x1p14F, 0x1p30));
    V rest;  // 1 / trigamma(x + 1) - x - 1/2.
    if constexpr (kIsSingle<V>) {
      rest = horner(a, 0x1.ba11c4p-4F, 0x1.2f81d8p-3F, 0x1.439d76p-4F, 0x1.0700a8p-6F) /
             horner(a, 0x1p0F, 0x1.33fec2p1F, 0x1.26fdf6p1F, 0x1.0b5902p0F, 0x1.8a8286p-3F);
    } else {
      rest = horner(a, 0x1.ba11c4cd0aabep-4, 0x1.045738c74c677p-2, 0x1.15fe5a402cd9p-2,
                    0x1.58f8c4f9076f2p-3, 0x1.0b749966b0d2cp-4, 0x1.030a46051889cp-6,
                    0x1.232535344ffb4p-9, 0x1.270264f7ad861p-13) /
             horner(a, 0x1p0, 0x1.b1c27e43e08a7p1, 0x1.469782f3ded6fp2, 0x1.1ccd932620a48p2,
                    0x1.3ae0fe594bedcp1, 0x1.c546fd2602241p-1, 0x1.a0c6e7f2a0521p-3,
                    0x1.c28bec898789fp-6, 0x1.ba83977394b8fp-10);
    }
    const V t = V(1) / x;
    return fma(t, t, V(1) / (x + (rest + V(0.5F))));
  }
};

}  // namespace samebits::numerics
