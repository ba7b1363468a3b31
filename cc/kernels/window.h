// Pooling and resampling: each result comes from a window of its image.
//
// Both tensors are row-major and non-empty, of shape (outer, three axes, inner). A pixel is a
// position in the axes, counted in row-major order, and holds `inner` elements. So either memory
// format is a choice of `outer` and `inner`. A window is the product of a span of each axis, and
// its terms are taken in row-major order.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/window.h"

// Most windows are too small to repay the set-up of an unrolled loop.
#if defined(__CUDA_ARCH__)
#define SAMEBITS_KEEP_LOOP _Pragma("unroll 1")
#else
#define SAMEBITS_KEEP_LOOP
#endif

namespace samebits {

inline constexpr int kWindowAxes = 3;

// The sources of one coordinate of the result: `count` of them from `first` on, a step apart.
struct Span {
  int32_t first = 0;
  int32_t count = 0;
  int32_t extent = 1;  // Its factor in a mean's divisor.
  int32_t weight = 0;  // Where the weights of its sources start.
};

struct WindowAxis {
  int64_t sources = 1;
  int64_t results = 1;
  int64_t step = 1;
  const Span* spans = nullptr;  // One for each result.
};

struct Window {
  // The pixel of its first source.
  SAMEBITS_INLINE int64_t corner(const WindowAxis* axes) const {
    return (deep.first * axes[1].sources + high.first) * axes[2].sources + wide.first;
  }

  Span deep;
  Span high;
  Span wide;
};

struct Windows {
  SAMEBITS_INLINE int64_t sources() const {
    return axes[0].sources * axes[1].sources * axes[2].sources;
  }
  SAMEBITS_INLINE int64_t results() const {
    return axes[0].results * axes[1].results * axes[2].results;
  }

  SAMEBITS_INLINE Window of(int64_t pixel) const {
    const int64_t row = pixel / axes[2].results;
    const int64_t slice = row / axes[1].results;
    return {axes[0].spans[slice], axes[1].spans[row - slice * axes[1].results],
            axes[2].spans[pixel - row * axes[2].results]};
  }

  // Calls function(pixel) for each source.
  template <bool kBackwards = false, class Function>
  SAMEBITS_INLINE void walk(const Window& window, const Function& function) const {
    const auto turn = [](int i, const Span& span) { return kBackwards ? span.count - 1 - i : i; };
    const int64_t corner = window.corner(axes);
    const int64_t row_step = axes[1].step * axes[2].sources;
    const int64_t slice_step = axes[0].step * axes[1].sources * axes[2].sources;
    SAMEBITS_KEEP_LOOP for (int i = 0; i < window.deep.count; ++i) {
      SAMEBITS_KEEP_LOOP for (int j = 0; j < window.high.count; ++j) {
        const int64_t row =
            corner + turn(i, window.deep) * slice_step + turn(j, window.high) * row_step;
        SAMEBITS_KEEP_LOOP for (int k = 0; k < window.wide.count; ++k) {
          function(row + turn(k, window.wide) * axes[2].step);
        }
      }
    }
  }

  int64_t outer = 1;
  int64_t inner = 1;
  WindowAxis axes[kWindowAxes] =
      {};  // In a job, their spans lie on the host, one axis after another.
};

enum class WindowRule : uint8_t {
  kCopy,      // The window's one source, of any dtype.
  kSum,       // A dot product with ones.
  kMean,      // The same, divided.
  kWeighted,  // A dot product with weights, along the last axis. The others have size 1.
  kNested,    // The same for each row, and then over the rows. The first axis has size 1.
  kMax,       // With the pixel that it comes from.
};

struct WindowJob {
  // For the rules that add. load(pixel) gives a V.
  template <WindowRule kRule, class V, class Load>
  SAMEBITS_INLINE V add(const Window& window, const Load& load) const {
    using T = numerics::Lane<V>;
    numerics::RunningDot<V> dot;
    const auto weight = [&](const Span& span, int k) {
      return V((static_cast<const T*>(weights) + span.weight)[k]);
    };
    const auto weigh_row = [&](int64_t row) {
      numerics::RunningDot<V> of_row;
      const int64_t first = row * windows.axes[2].sources + window.wide.first;
      SAMEBITS_KEEP_LOOP for (int k = 0; k < window.wide.count; ++k) {
        of_row.add(weight(window.wide, k), load(first + k));
      }
      return of_row.result();
    };
    if constexpr (kRule == WindowRule::kWeighted) {
      return numerics::canonical(weigh_row(0));
    } else if constexpr (kRule == WindowRule::kNested) {
      SAMEBITS_KEEP_LOOP for (int j = 0; j < window.high.count; ++j) {
        dot.add(weight(window.high, j), weigh_row(window.high.first + j));
      }
    } else {
      windows.walk(window, [&](int64_t pixel) { dot.add(load(pixel)); });
    }
    if constexpr (kRule != WindowRule::kMean) return numerics::canonical(dot.result());
    const int64_t extent = int64_t{window.deep.extent} * window.high.extent * window.wide.extent;
    return numerics::canonical(dot.result() / V(static_cast<T>(divisor != 0 ? divisor : extent)));
  }

  template <class V, class Load>
  SAMEBITS_INLINE numerics::RunningMax<V> largest(const Window& window, const Load& load) const {
    numerics::RunningMax<V> max;
    windows.walk<true>(window, [&](int64_t pixel) { max.add(load(pixel), pixel); });
    return max;
  }

  WindowRule rule = WindowRule::kCopy;
  DType dtype = DType::kFloat32;
  Windows windows;
  const void* input = nullptr;
  void* out = nullptr;
  int64_t* pixels = nullptr;      // A maximum's, in the shape of `out`.
  int64_t divisor = 0;            // A mean's, if not the product of the extents.
  const void* weights = nullptr;  // On the host, in the job's dtype.
  int64_t weight_count = 0;
};
SAMEBITS_DECLARE_JOB(WindowJob);

// The gradient of a maximum. An element of `out` is a dot product with ones of the gradients that
// chose its pixel, in row-major order. `pixels` is what the maximum gave: any that lies outside the
// image is passed over, and what one does that lies outside its own window depends on the device.
struct ChosenJob {
  DType dtype = DType::kFloat32;
  Windows windows;  // Of each pixel of `out`: the gradients that could have chosen it.
  const void* grad = nullptr;
  const int64_t* pixels = nullptr;
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(ChosenJob);

}  // namespace samebits
