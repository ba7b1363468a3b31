// Whether two numbers are close, and how far apart they are.
#pragma once

#include <cstdint>

#include "samebits/numerics/elements.h"
#include "samebits/numerics/two_part.h"

#if defined(__clang__)
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wbitwise-instead-of-logical"  // Written so to have no branch.
#endif

namespace samebits::numerics {

// (high + low) + imag i, which holds a value of any dtype exactly. `high` is the nearest double to
// the real part, so `low` is zero but for the longest integers.
struct Wide {
  double high;
  double low;
  double imag;
};

// What a pair of elements is judged in.
using Precisions = TypeList<float, double, Wide>;

// Whether the precision P holds every value of the element type T.
template <class P, class T>
inline constexpr bool kHolds = std::is_same_v<P, Wide> || std::is_same_v<P, T> || kIsHalf<T> ||
                               (std::is_same_v<P, double> && sizeof(T) <= 4);

template <class P, class T>
  requires kHolds<P, T>
SAMEBITS_INLINE P widen(T x) {
  if constexpr (kIsHalf<T>) {
    return widen<P>(static_cast<float>(x));
  } else if constexpr (!std::is_same_v<P, Wide>) {
    return static_cast<P>(x);
  } else if constexpr (kIsComplex<T>) {
    return {x.real, 0, x.imag};
  } else if constexpr (kHolds<double, T>) {
    return {static_cast<double>(x), 0, 0};
  } else {
    const auto sum =
        exact_sum<double>(static_cast<double>(x >> 32) * 0x1p32, static_cast<uint32_t>(x));
    return {sum.high, sum.low, 0};
  }
}

template <class P>
struct Tolerance {
  using Real = std::conditional_t<std::is_same_v<P, float>, float, double>;

  Real rtol;
  Real atol;
  bool equal_nan;
};

// The usual case of is_close, and never true where that is false. Neither has a branch, so that
// loops over them vectorise.
template <std::floating_point T>
SAMEBITS_INLINE bool is_within(T a, T b, T rtol, T atol) {
  const T gap = abs(a - b);
  return (gap <= atol + rtol * abs(b)) & is_finite(gap);
}

template <std::floating_point T>
SAMEBITS_INLINE bool is_close(T a, T b, Tolerance<T> tolerance) {
  // Halving is exact for numbers whose difference overflows, and leaves infinities as they are.
  const bool overflows = !is_finite(a - b);
  const T half = 0.5;
  return is_within(a, b, tolerance.rtol, tolerance.atol) | (a == b) |
         (overflows & is_within(a * half, b * half, tolerance.rtol, tolerance.atol * half)) |
         (tolerance.equal_nan & std::isnan(a) & std::isnan(b));
}

// |x + y i|, with squares that neither overflow nor underflow.
SAMEBITS_INLINE double modulus(double x, double y) {
  if (y == 0) return abs(x);
  const double larger = at_least(abs(x), abs(y));
  const double scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
  return std::sqrt((x * scale) * (x * scale) + (y * scale) * (y * scale)) / scale;
}

// |a - b| and |b|, times a scale that keeps them finite if a and b are.
struct Gap {
  SAMEBITS_INLINE Gap(Wide a, Wide b) {
    measure(a, b);
    if (is_finite(size) && is_finite(reference)) return;
    scale = 0.25;
    measure({a.high * scale, 0, a.imag * scale}, {b.high * scale, 0, b.imag * scale});
  }

  SAMEBITS_INLINE void measure(Wide a, Wide b) {
    const auto highs = exact_sum(a.high, -b.high);
    const auto real = exact_sum(highs.high, highs.low + (a.low - b.low));
    size = modulus(real.high, a.imag - b.imag);
    reference = modulus(b.high, b.imag);
    falls_short = size >= 0x1p53 && (real.high > 0 ? real.low > 0 : real.low < 0);
  }

  double size;
  double reference;
  double scale = 1;
  bool falls_short;  // Whether rounding has taken whole units off `size`.
};

SAMEBITS_INLINE bool is_nan(Wide x) { return std::isnan(x.high) || std::isnan(x.imag); }

SAMEBITS_INLINE bool operator==(Wide a, Wide b) {
  return a.high == b.high && a.low == b.low && a.imag == b.imag;
}

SAMEBITS_INLINE bool is_close(Wide a, Wide b, Tolerance<Wide> tolerance) {
  if (a == b || (tolerance.equal_nan && is_nan(a) && is_nan(b))) return true;
  const Gap gap(a, b);
  const double allowed = tolerance.atol * gap.scale + tolerance.rtol * gap.reference;
  return is_finite(gap.size) && (gap.falls_short ? gap.size < allowed : gap.size <= allowed);
}

inline constexpr uint64_t kEndlessUlps = std::numeric_limits<uint64_t>::max();

// How many steps through the values of T lead from a to b. The two zeros are one value, and so are
// all NaNs, which no number of steps reaches. A complex number takes the larger of its parts'.
template <class T>
SAMEBITS_INLINE uint64_t ulps_between(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<uint64_t>(a < b ? b : a) - static_cast<uint64_t>(a < b ? a : b);
  } else if constexpr (kIsComplex<T>) {
    const uint64_t real = ulps_between(a.real, b.real);
    const uint64_t imag = ulps_between(a.imag, b.imag);
    return real < imag ? imag : real;
  } else {
    const int nans = int{is_nan(widen<Wide>(a))} + int{is_nan(widen<Wide>(b))};
    if (nans > 0) return nans == 1 ? kEndlessUlps : 0;
    using Word = std::conditional_t<kIsHalf<T>, uint16_t, Bits<T>>;
    constexpr uint64_t kSign = uint64_t{1} << (8 * sizeof(T) - 1);
    const uint64_t x = std::bit_cast<Word>(a);
    const uint64_t y = std::bit_cast<Word>(b);
    return (x ^ y) < kSign ? ulps_between(x, y) : (x & ~kSign) + (y & ~kSign);
  }
}

// A summary of the elements that differ. It does not depend on the order in which they are added.
struct Differences {
  SAMEBITS_INLINE static Differences none() { return {0, 0, 0, 0, 0, 0}; }

  SAMEBITS_INLINE static Differences of(int64_t position, Wide a, Wide b, uint64_t ulps) {
    if (a == b || (is_nan(a) && is_nan(b))) return {1, position, position, 0, 0, ulps};
    const Gap gap(a, b);
    const double absolute = nan_as_infinity(gap.scale == 1 ? gap.size : gap.size / gap.scale);
    return {1, position, position, absolute, nan_as_infinity(gap.size / gap.reference), ulps};
  }

  SAMEBITS_INLINE static double nan_as_infinity(double x) {
    return std::isnan(x) ? std::numeric_limits<double>::infinity() : x;
  }

  SAMEBITS_INLINE void add(const Differences& other) {
    if (other.count == 0) return;
    if (count == 0 || other.first < first) first = other.first;
    if (count == 0 || other.absolute > absolute ||
        (other.absolute == absolute && other.worst < worst)) {
      worst = other.worst;
      absolute = other.absolute;
    }
    if (other.relative > relative) relative = other.relative;
    if (other.ulps > ulps) ulps = other.ulps;
    count += other.count;
  }

  int64_t count;
  int64_t first;
  int64_t worst;  // The first position with the largest absolute distance.
  double absolute;
  double relative;
  uint64_t ulps;
};

}  // namespace samebits::numerics

#if defined(__clang__)
#pragma clang diagnostic pop
#endif
