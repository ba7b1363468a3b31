// The arithmetic of a Fourier transform. kernels/fourier.h puts it in order.
#pragma once

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/elements.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/trigonometry.h"
#include "samebits/numerics/two_part.h"

namespace samebits::numerics {

template <class V>
SAMEBITS_INLINE Complex<V> operator+(const Complex<V>& a, const Complex<V>& b) {
  return {a.real + b.real, a.imag + b.imag};
}

template <class V>
SAMEBITS_INLINE Complex<V> operator-(const Complex<V>& a, const Complex<V>& b) {
  return {a.real - b.real, a.imag - b.imag};
}

template <class V>
SAMEBITS_INLINE Complex<V> operator*(const Complex<V>& a, const Complex<V>& b) {
  return {fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real)};
}

// exp(-2 pi i k / n) for whole numbers below 2^50, in float64. Quarter turns come off exactly, so
// those roots are exact, and each root depends on the ratio alone.
template <class V>
SAMEBITS_INLINE Complex<V> root_of_unity(V k, V n) {
  const V quarters = nearest_integer(V(4) * k / n);
  const V left = fma(-quarters, n, V(4) * k);
  const V share = left / n;
  const TwoPart<V> rest = TwoPart<V>{share, fma(-share, n, left) / n} *
                          TwoPart<V>{V(0x1.921fb54442d18p0), V(0x1.1a62633145c07p-54)};
  const detail::Angle<V> angle = {quarters, rest};
  return {sine(angle, share, V(1)), sine(angle, share, V(2))};
}

namespace detail {

// The cosine and the sine of j / radix of a turn, for a radix of 3, 5 or 7 that does not divide j.
SAMEBITS_INLINE constexpr Complex<double> turn(int j, int radix) {
  const int near = j % radix <= radix / 2 ? j % radix : radix - j % radix;
  const double sign = near == j % radix ? 1 : -1;
  if (radix == 3) return {-0.5, sign * 0x1.bb67ae8584caap-1};
  if (radix == 5 && near == 1) return {0x1.3c6ef372fe950p-2, sign * 0x1.e6f0e134454ffp-1};
  if (radix == 5) return {-0x1.9e3779b97f4a8p-1, sign * 0x1.2cf2304755a5ep-1};
  if (near == 1) return {0x1.3f3a0e28bedd1p-1, sign * 0x1.904c37505de4bp-1};
  if (near == 2) return {-0x1.c7b90e3024582p-3, sign * 0x1.f329c0558e969p-1};
  return {-0x1.cd4bca9cb5c71p-1, sign * 0x1.bc4c04d71abc1p-2};
}

// a - ib, and a + ib.
template <class V>
SAMEBITS_INLINE void cross(Complex<V> a, Complex<V> b, Complex<V>& minus, Complex<V>& plus) {
  minus = {a.real + b.imag, a.imag - b.real};
  plus = {a.real - b.imag, a.imag + b.real};
}

}  // namespace detail

// The transform of 2, 3, 4, 5 or 7 points, in place.
template <class V, int kRadix>
SAMEBITS_INLINE void butterfly(Complex<V> (&x)[kRadix]) {
  const Complex<V> first = x[0];
  if constexpr (kRadix == 2) {
    x[0] = first + x[1];
    x[1] = first - x[1];
  } else if constexpr (kRadix == 4) {
    const Complex<V> even = first + x[2];
    const Complex<V> odd = x[1] + x[3];
    detail::cross(first - x[2], x[1] - x[3], x[1], x[3]);
    x[0] = even + odd;
    x[2] = even - odd;
  } else {
    constexpr int kPairs = kRadix / 2;
    Complex<V> sums[kPairs];
    Complex<V> differences[kPairs];
    SAMEBITS_UNROLL for (int j = 0; j < kPairs; ++j) {
      sums[j] = x[j + 1] + x[kRadix - 1 - j];
      differences[j] = x[j + 1] - x[kRadix - 1 - j];
      x[0] = x[0] + sums[j];
    }
    SAMEBITS_UNROLL for (int k = 1; k <= kPairs; ++k) {
      Complex<V> a = first;
      Complex<V> b = {V(0), V(0)};
      SAMEBITS_UNROLL for (int j = 0; j < kPairs; ++j) {
        const V cos(static_cast<Lane<V>>(detail::turn((j + 1) * k, kRadix).real));
        const V sin(static_cast<Lane<V>>(detail::turn((j + 1) * k, kRadix).imag));
        a = {fma(cos, sums[j].real, a.real), fma(cos, sums[j].imag, a.imag)};
        b = {fma(sin, differences[j].real, b.real), fma(sin, differences[j].imag, b.imag)};
      }
      detail::cross(a, b, x[k], x[kRadix - k]);
    }
  }
}

// Takes n real numbers as n / 2 complex ones, whose transform has `a` at k and `b` at n / 2 - k.
// With root k of n, this is twice the reals' transform at k. On conjugates it also goes back.
template <class V>
SAMEBITS_INLINE Complex<V> untangled(Complex<V> a, Complex<V> b, Complex<V> root) {
  const Complex<V> sum = {a.real + b.real, a.imag - b.imag};
  const Complex<V> difference = {a.real - b.real, a.imag + b.imag};
  return {fma(root.imag, difference.real, fma(root.real, difference.imag, sum.real)),
          fma(root.imag, difference.imag, fma(-root.real, difference.real, sum.imag))};
}

}  // namespace samebits::numerics
