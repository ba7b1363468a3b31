// Numbers of about twice the precision, as the sum of two.
#pragma once

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

template <class V>
struct TwoPart {
  V high;
  V low;
};

// The number high + low in the precision of V.
template <class V>
SAMEBITS_INLINE TwoPart<V> in_two_parts(double high, double low) {
  const auto leading = static_cast<Lane<V>>(high);
  return {V(leading), V(static_cast<Lane<V>>((high - leading) + low))};
}

// These three are exact. The first needs |a| >= |b|, or a = 0.
template <class V>
SAMEBITS_INLINE TwoPart<V> exact_ordered_sum(V a, V b) {
  const V high = a + b;
  return {high, b - (high - a)};
}

template <class V>
SAMEBITS_INLINE TwoPart<V> exact_sum(V a, V b) {
  const V high = a + b;
  const V from_b = high - a;
  return {high, (a - (high - from_b)) + (b - from_b)};
}

template <class V>
SAMEBITS_INLINE TwoPart<V> exact_product(V a, V b) {
  const V high = a * b;
  return {high, fma(a, b, -high)};
}

template <class V>
SAMEBITS_INLINE TwoPart<V> operator+(const TwoPart<V>& a, const TwoPart<V>& b) {
  const TwoPart<V> sum = exact_sum(a.high, b.high);
  return {sum.high, sum.low + (a.low + b.low)};
}

template <class V>
SAMEBITS_INLINE TwoPart<V> operator*(const TwoPart<V>& a, const TwoPart<V>& b) {
  const TwoPart<V> product = exact_product(a.high, b.high);
  return {product.high, fma(a.high, b.low, fma(a.low, b.high, product.low))};
}

}  // namespace samebits::numerics
