// Evenly spaced values. Each is computed from its position alone, so no error builds up.
#pragma once

#include <cstdint>

#include "samebits/numerics/elements.h"

namespace samebits::numerics {

// start + position * step, modulo the range of the unsigned T. That is exact whenever it fits.
struct Count {
  template <class T>
  SAMEBITS_INLINE T at(int64_t position) const {
    return static_cast<T>(start + static_cast<uint64_t>(position) * step);
  }

  uint64_t start = 0;
  uint64_t step = 0;
};

// fma(position - origin, step, base) in float64, rounded once to a floating T or truncated to an
// unsigned one, in two's complement.
struct Line {
  template <class T>
  SAMEBITS_INLINE T at(int64_t position) const {
    return at_offset<T>(static_cast<double>(position - origin));
  }

  template <class T>
  SAMEBITS_INLINE T at_offset(double offset) const {
    const double x = fma(offset, step, base);
    if constexpr (std::is_integral_v<T>) {
      // Only values that int64 holds are converted, since hardware disagrees on the others.
      const double wrapped = x < 0x1p63 ? x : x - 0x1p64;
      return static_cast<T>(anchor + static_cast<uint64_t>(static_cast<int64_t>(wrapped)));
    } else if constexpr (std::is_same_v<T, double>) {
      return x * scale;
    } else {
      return round_to<T>(x);
    }
  }

  int64_t origin = 0;
  double step = 0;
  double base = 0;
  double scale = 1;     // A power of two, for float64 values at the ends of its range.
  uint64_t anchor = 0;  // Added to integers that are too long for float64.
};

// A line for the positions below `middle`, one from there to below `above`, and one for the rest.
struct Lines {
  template <class T>
  SAMEBITS_INLINE T at(int64_t position) const {
    return lines[position < middle ? 0 : position < above ? 1 : 2].at<T>(position);
  }

  Line lines[3];
  int64_t middle = 0;
  int64_t above = 0;
};

}  // namespace samebits::numerics
