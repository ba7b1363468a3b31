// sin and cos of any input, within 1.5 ULP.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {
namespace detail {

// x = quarters * pi / 2 + rest, up to whole turns, with |rest| at most a little above pi / 4.
template <class V>
struct Angle {
  V quarters;
  TwoPart<V> rest;
};

// Up to here, three parts of pi / 2 are enough.
template <class T>
inline constexpr T kLargeAngle = kIsSingle<T> ? 0x1p18F : 0x1p40F;

template <class V>
SAMEBITS_INLINE Angle<V> reduce_small_angle(V x) {
  const V n = nearest_integer(x * constant<V>(0x1.45f306p-1F, 0x1.45f306dc9c883p-1));
  const V exact = fma(n, constant<V>(-0x1.921fb6p0F, -0x1.921fb54442d18p0), x);
  const TwoPart<V> next = exact_product(n, constant<V>(0x1.777a5cp-25F, -0x1.1a62633145c07p-54));
  const TwoPart<V> sum = exact_sum(exact, next.high);
  const V low = fma(n, constant<V>(0x1.ee59dap-50F, 0x1.f1976b7ed8fbcp-110), sum.low + next.low);
  return {n, exact_ordered_sum(sum.high, low)};
}

// The 192 bits of a long number from bit `first` on, in limbs of 32, the lowest first. The words
// pass through a window, since a table that is indexed would lie in a GPU's local memory.
template <uint64_t... Words>
SAMEBITS_INLINE void read_bits(int first, uint32_t (&limbs)[6]) {
  uint64_t window[4] = {};
  int left = first / 64 + 4;
  ((left-- > 0
        ? (window[3] = window[2], window[2] = window[1], window[1] = window[0], window[0] = Words)
        : 0),
   ...);
  const int shift = first % 64;
  for (int i = 0; i < 6; ++i) {
    const uint64_t word = window[i / 2 + 1] << shift | window[i / 2] >> 1 >> (63 - shift);
    limbs[i] = static_cast<uint32_t>(word >> i % 2 * 32);
  }
}

// Payne and Hanek's method, for a finite x: of its product with 2 / pi, only the bits from the twos
// down matter, and those come from a short stretch of 2 / pi.
template <std::floating_point T>
SAMEBITS_INLINE Angle<T> reduce_large_angle(T x) {
  const auto bits = std::bit_cast<uint64_t>(static_cast<double>(abs(x)));
  uint32_t factor[6];
  read_bits<0, 0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
            0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
            0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
            0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
            0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB>(
      static_cast<int>(bits >> 52) - 1075 + 62, factor);
  const uint64_t digits[2] = {bits & 0xFFFFFFFF, (bits >> 32 & 0xFFFFF) | 0x100000};
  uint32_t product[6] = {};
  for (int j = 0; j < 2; ++j) {
    uint64_t carry = 0;
    for (int i = j; i < 6; ++i) {
      carry = digits[j] * factor[i - j] + product[i] + (carry >> 32);
      product[i] = static_cast<uint32_t>(carry);
    }
  }

  // The top two bits count quarters. The rest, read as signed, lie within half a quarter.
  double unit = 0x1p-30;
  TwoPart<double> part = {(static_cast<int32_t>(product[5] << 2) >> 2) * unit, 0};
  for (int i = 4; i > 0; --i) {
    unit *= 0x1p-32;
    part = part + TwoPart<double>{product[i] * unit, 0};
  }
  const TwoPart<double> angle = part * TwoPart<double>{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54};
  const TwoPart<T> rest = in_two_parts<T>(angle.high, angle.low);
  const T sign = copysign(T{1}, x);
  return {sign * static_cast<T>((product[5] + (1U << 29)) >> 30),
          {sign * rest.high, sign * rest.low}};
}

template <class V>
SAMEBITS_INLINE Angle<V> reduce_angle(V x) {
  using T = Lane<V>;
  if constexpr (std::floating_point<V>) {
    return abs(x) > kLargeAngle<T> && is_finite(x) ? reduce_large_angle(x) : reduce_small_angle(x);
  } else {
    T lanes[3][V::kSize];
    x.store(lanes[0]);
    int large = 0;
    for (const T lane : lanes[0]) large += abs(lane) > kLargeAngle<T> ? 1 : 0;
    if (large == 0) return reduce_small_angle(x);
    for (int i = 0; i < V::kSize; ++i) {
      const Angle<T> one = reduce_angle(lanes[0][i]);
      lanes[0][i] = one.quarters;
      lanes[1][i] = one.rest.high;
      lanes[2][i] = one.rest.low;
    }
    return {V::load(lanes[0]), {V::load(lanes[1]), V::load(lanes[2])}};
  }
}

}  // namespace detail

// sin(x + quarters * pi / 2), from Taylor's series. `angle` is x, reduced.
template <class V>
SAMEBITS_INLINE V sine(const detail::Angle<V>& angle, V x, V quarters) {
  const V r = angle.rest.high;
  const TwoPart<V> square = exact_product(r, r);
  const V s = square.high;
  V odd;   // (sin r - r) / r^3.
  V even;  // (cos r - 1 + r^2 / 2) / r^4.
  if constexpr (kIsSingle<V>) {
    odd = horner(s, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
    even = horner(s, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  } else {
    odd = horner(s, -1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880, -1.0 / 39916800,
                 1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000);
    even = horner(s, 1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800, 1.0 / 479001600,
                  -1.0 / 87178291200, 1.0 / 20922789888000);
  }
  const V sin = r + fma(r * s, odd, angle.rest.low);
  const V lost = fma(r, angle.rest.low, V(0.5F) * square.low);
  const V cos = V(1) + fma(s, V(-0.5F), fma(s * s, even, -lost));

  const V count = angle.quarters + quarters;
  const V quadrant = fma(nearest_integer(fma(count, V(0.25F), V(-0.375F))), V(-4), count);
  const V y = select(abs(quadrant - V(2)) == V(1), cos, select(r == V(0), x, sin));
  return select(quadrant > V(1.5F), -y, y);
}

template <class V>
SAMEBITS_INLINE V sine(V x, V quarters) {
  return sine(detail::reduce_angle(x), x, quarters);
}

}  // namespace samebits::numerics
