// Reading images at the points of a grid, as torch's grid_sample does.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"
#include "samebits/kernels/window.h"
#include "samebits/numerics/sampling.h"

namespace samebits {

// All but the input are row-major, and each result may be null. There is at least one point.
struct SampleJob {
  template <class V>
  SAMEBITS_INLINE numerics::GridAxis<V> axis(int dim) const {
    return {static_cast<numerics::Lane<V>>(sizes[dim]), beyond, align_corners};
  }

  int64_t corners() const { return int64_t{taps} * taps * (dims == 3 ? taps : 1); }

  DType dtype = DType::kFloat32;
  int dims = 2;
  int taps = 1;  // The pixels that a point reads along each dim.
  numerics::Beyond beyond = numerics::Beyond::kZeros;
  bool align_corners = false;
  int64_t images = 0;
  int64_t channels = 0;
  int64_t points = 0;  // Of each image.
  int64_t pixels = 0;  // Likewise.
  int64_t sizes[3] = {};
  int64_t steps[3] = {};  // The strides that a row-major image has.
  int64_t strides[3] = {};
  int64_t image_stride = 0;
  int64_t channel_stride = 0;
  const void* input = nullptr;
  const void* grid = nullptr;  // (images, points, dims), with the innermost dim's coordinate first.

  void* out = nullptr;         // (images, channels, points).
  const void* grad = nullptr;  // Of `out`.
  void* grad_grid = nullptr;
  // Each term is a gradient times a weight, rounded. Those that meet in a pixel are added as a dot
  // product with ones, in the order of the points and then of their corners.
  void* grad_input = nullptr;
};
SAMEBITS_DECLARE_JOB(SampleJob);

// Calls function.operator()<T, dims, taps>().
template <class Function>
void visit_stencil(const SampleJob& job, const Function& function) {
  visit_floating(job.dtype, [&]<class T>(T) {
    if (job.dims == 2 && job.taps == 1) function.template operator()<T, 2, 1>();
    if (job.dims == 2 && job.taps == 2) function.template operator()<T, 2, 2>();
    if (job.dims == 2 && job.taps == 4) function.template operator()<T, 2, 4>();
    if (job.dims == 3 && job.taps == 1) function.template operator()<T, 3, 1>();
    if (job.dims == 3 && job.taps == 2) function.template operator()<T, 3, 2>();
  });
}

// The pixels that one point reads, which are the corners of a box in row-major order.
template <class T, int kDims, int kTaps>
struct Stencil {
  static constexpr int kCorners = kTaps * kTaps * (kDims == 3 ? kTaps : 1);

  // pixel(dim, k) and weight(dim, k) are what GridAxis::for_each_tap gives.
  template <class Pixel, class Weight>
  SAMEBITS_INLINE void join(const int64_t* strides, const Pixel& pixel, const Weight& weight) {
    offsets[0] = 0;
    weights[0] = 1;
    outside = 0;
    extend<0>(strides, pixel, weight);
  }

  SAMEBITS_INLINE bool is_outside(int corner) const { return (outside >> corner & 1) != 0; }

  // A dot product over the corners, of which one beyond the image is +0. The nearest is moved.
  SAMEBITS_INLINE T read(const T* plane) const {
    if constexpr (kTaps == 1) return outside != 0 ? 0 : plane[offsets[0]];
    T sum = 0;
    if (outside == 0) {
      for (int i = 0; i < kCorners; ++i) sum = numerics::fma(weights[i], plane[offsets[i]], sum);
    } else {
      for (int i = 0; i < kCorners; ++i) {
        sum = numerics::fma(weights[i], is_outside(i) ? 0 : plane[offsets[i]], sum);
      }
    }
    return numerics::canonical(sum + 0);
  }

  int64_t offsets[kCorners];
  T weights[kCorners];  // The product of each dim's, from the outermost.
  uint32_t outside;     // A bit for each corner.

 private:
  // Each corner so far becomes one for each tap of the next dim.
  template <int kDim, class Pixel, class Weight>
  SAMEBITS_INLINE void extend(const int64_t* strides, const Pixel& pixel, const Weight& weight) {
    constexpr int kSoFar = kDim == 0 ? 1 : kDim == 1 ? kTaps : kTaps * kTaps;
    constexpr int kEach = kCorners / kSoFar / kTaps;  // The corners that come of a new one.
    for (int i = kSoFar * kTaps - 1; i >= 0; --i) {
      const auto at = static_cast<int64_t>(pixel(kDim, i % kTaps));
      offsets[i] = offsets[i / kTaps] + at * strides[kDim];
      weights[i] = weights[i / kTaps] * weight(kDim, i % kTaps);
      outside |= static_cast<uint32_t>(at >> 63) & ((1U << kEach) - 1) << i * kEach;
    }
    if constexpr (kDim + 1 < kDims) extend<kDim + 1>(strides, pixel, weight);
  }
};

}  // namespace samebits
