#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/window.h"

namespace samebits::cpu {

// Some consecutive pixels of a result. The lanes of a register run over a pixel's elements.
template <class T>
struct WindowBand {
  Range pixels;
  int64_t width;  // The elements of a pixel.
  const T* from;  // Holds the sources from pixel `origin` on.
  int64_t origin;
  T* to;      // Takes the band alone.
  T* places;  // Likewise, for a maximum.
};

// For every rule but the copy.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void reduce_windows(const WindowJob& job, const WindowBand<T>& band));

// The integers that the lanes of `places` hold.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void widen_places(const T* places, int64_t count, int64_t* to));

}  // namespace samebits::cpu
