// Reading an image between its pixels, along one of its dims.
#pragma once

#include <cstdint>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// Keys' cubic with slope `a` at 1, for a distance in [0, 2].
template <class V>
SAMEBITS_INLINE V keys_cubic(V x, Lane<V> a) {
  return select(x > V(1), ((V(a) * x - V(5 * a)) * x + V(8 * a)) * x - V(4 * a),
                (V(a + 2) * x - V(a + 3)) * x * x + V(1));
}

template <class V>
SAMEBITS_INLINE V keys_cubic_slope(V x, Lane<V> a) {
  return select(x > V(1), (V(3 * a) * x - V(10 * a)) * x + V(8 * a),
                (V(3 * (a + 2)) * x - V(2 * (a + 3))) * x);
}

// The weight of pixel k of kTaps, for a point that lies `t` past the pixel below it.
template <int kTaps, class V>
SAMEBITS_INLINE V tap_weight(int k, V t, bool is_slope = false) {
  if constexpr (kTaps == 1) {
    return V(is_slope ? 0 : 1);
  } else if constexpr (kTaps == 2) {
    return is_slope ? V(k == 0 ? -1 : 1) : k == 0 ? V(1) - t : t;
  } else {
    const V distance = (k < 2 ? t : V(1) - t) + V(k == 0 || k == 3 ? 1 : 0);
    return is_slope ? keys_cubic_slope(distance, -0.75F) * V(k < 2 ? 1 : -1)
                    : keys_cubic(distance, -0.75F);
  }
}

// What lies beyond an image, in the order of torch's numbers for it.
enum class Beyond : uint8_t { kZeros, kBorder, kReflection };

// One dim of an image. A grid's -1 and 1 are the centres of its outermost pixels if the corners are
// aligned, and otherwise their outer edges.
template <class V>
struct GridAxis {
  using T = Lane<V>;

  // Calls use(k, pixel, weight) for each pixel that a coordinate reads. One beyond the image is -1.
  // If `is_slope`, the weights are their derivatives by the coordinate.
  template <int kTaps, class Use>
  SAMEBITS_INLINE void for_each_tap(V grid, bool is_slope, const Use& use) const {
    V slope(length() * T(0.5));
    V x = fma(grid + V(1), slope, V(edge()));
    if constexpr (kTaps < 4) x = padded(x, slope);  // A cubic pads each of its pixels instead.
    const V below = kTaps == 1 ? nearest_integer(x) : Floor::apply(x);
    for (int k = 0; k < kTaps; ++k) {
      V unused = slope;
      const V at = kTaps == 4 ? padded(below + V(k - 1), unused) : below + V(k);
      const V weight = tap_weight<kTaps>(k, x - below, is_slope);
      use(k, select(at < V(0), V(-1), select(at < V(size), at, V(-1))),
          is_slope ? weight * slope : weight);
    }
  }

  // Brings x into the image, unless zeros lie beyond that. NaN then becomes 0.
  SAMEBITS_INLINE V padded(V x, V& slope) const {
    if (beyond == Beyond::kZeros) return x;
    if (beyond == Beyond::kReflection) {
      const V period(2 * length());
      const V rest = fma(-nearest_integer((x - V(edge())) / period), period, x - V(edge()));
      x = abs(rest) + V(edge());
      slope = select(rest < V(0), -slope, slope);
    }
    slope = select(x > V(0), select(x < V(size - 1), slope, V(0)), V(0));
    return select(x > V(0), at_most(x, V(size - 1)), V(0));
  }

  // Where the grid's -1 lies, and how far on its 1, in pixels.
  SAMEBITS_INLINE T edge() const { return align_corners ? T(0) : T(-0.5); }
  SAMEBITS_INLINE T length() const { return align_corners ? size - 1 : size; }

  T size;
  Beyond beyond;
  bool align_corners;
};

}  // namespace samebits::numerics
