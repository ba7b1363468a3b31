// Convolutions, as products of matrices that are never built, in the order of numerics/dot.h.
#pragma once

#include <cstdint>

#include "samebits/kernels/ending.h"
#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"

namespace samebits {

// A tensor read as a matrix with a row for each position of a window, and a column for each of the
// window's taps. Positions are in row-major order. So are the taps: offsets, and then channels.
//
// A weight is a batch of filters with one position each, and a result has windows of one offset.
struct Patches {
  static constexpr int kAxes = 4;  // The samples, and three dims.

  // Offset j at position i reads element start + i * step + j * dilation, or +0 outside the size.
  struct Axis {
    SAMEBITS_INLINE int64_t lowest() const { return start + smaller((offsets - 1) * dilation, 0); }
    SAMEBITS_INLINE int64_t reach() const { return (offsets - 1) * larger(dilation, -dilation); }

    int64_t size = 1;
    int64_t stride = 0;
    int64_t positions = 1;
    int64_t step = 1;
    int64_t start = 0;
    int64_t offsets = 1;
    int64_t dilation = 1;  // Negative in a transposed convolution.
  };

  SAMEBITS_INLINE int64_t positions() const {
    return axes[0].positions * axes[1].positions * axes[2].positions * axes[3].positions;
  }
  SAMEBITS_INLINE int64_t taps() const {
    return axes[1].offsets * axes[2].offsets * axes[3].offsets * channels;
  }

  void* data = nullptr;
  DType dtype = DType::kFloat32;  // The job's, or half precision in a float32 job.
  Axis axes[kAxes];
  int64_t channels = 1;  // Of one group.
  int64_t channel_stride = 0;
  int64_t group_stride = 0;
};

// For each group, result = a b^T + bias. Only the depth may be zero.
struct ConvolutionJob {
  int64_t rows() const { return result.positions(); }
  int64_t columns() const { return result.taps(); }
  SAMEBITS_INLINE int64_t depth() const { return over_positions ? a.positions() : a.taps(); }

  DType dtype = DType::kFloat32;
  int64_t groups = 1;
  // A convolution sums over the taps of a and b, which are the input and the weight. A weight's
  // gradient sums over their positions, and they are the output's gradient and the input.
  bool over_positions = false;
  Patches a;
  Patches b;
  Patches result;
  const void* bias = nullptr;  // For each group and column, or none. Only in a sum over taps.
  // Instead of b's elements, on the CPU and for one group: the panels of ops/internal/packed.h.
  const void* packed_b = nullptr;
  const Ending* ending = nullptr;  // Only with those, and a dense channels-last result.
};
SAMEBITS_DECLARE_JOB(ConvolutionJob);

// No size, stride, padding or dilation of a dim is larger, so a GPU counts along one in 32 bits.
inline constexpr int64_t kMaxConvolved = int64_t{1} << 30;

}  // namespace samebits
