#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/window.h"

namespace samebits::cpu {

// Memory that the next band reads, as `runs` runs of `size` elements. A window's own order of
// reading is not one that the processor foresees.
template <class T>
struct Upcoming {
  const T* start = nullptr;
  int64_t size = 0;
  int64_t runs = 0;
  int64_t stride = 0;
};

// Some consecutive pixels of a result. The lanes of a register run over a pixel's elements.
template <class T>
struct WindowBand {
  Range pixels;
  int64_t width;  // The elements of a pixel.
  const T* from;  // Holds the sources from pixel `origin` on.
  int64_t origin;
  T* to;             // Takes the band alone.
  T* places;         // Likewise, for a maximum.
  int64_t* indices;  // If not null, takes those as integers, and `places` holds only one pixel.
  Upcoming<T> upcoming;
};

// For every rule but the copy.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void reduce_windows(const WindowJob& job, const WindowBand<T>& band));

// The integers that the lanes of `places` hold.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void widen_places(const T* places, int64_t count, int64_t* to));

// Copies the first source of each of `count` spans. A pixel is `width` words of any bits.
SAMEBITS_DECLARE_PER_ISA(void copy_pixels(const float* from, const Span* spans, int64_t count,
                                          int64_t width, float* to));

}  // namespace samebits::cpu
