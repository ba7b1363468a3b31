// Work on images that takes a few numbers for each channel, by numerics/channels.h.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"

namespace samebits {

// The tensors are non-empty and row-major (outer, channels, inner), where channels-last has an
// inner of 1. A channel's terms are in row-major order.
struct ChannelJob {
  DType dtype = DType::kFloat32;
  int64_t outer = 0;
  int64_t channels = 0;
  int64_t inner = 0;
  const void* input = nullptr;
  const void* grad = nullptr;  // Or none.
  const void* unit = nullptr;
  const void* centre = nullptr;
  void* out = nullptr;
};

// With d the centred input, and g the gradient or else d: the sums of g and of g * d over each
// block of numerics/sum.h. `out` is (2, blocks, channels).
struct ChannelSumsJob : ChannelJob {
  const bool* wanted = nullptr;  // Or none. The channels that it leaves out may get any sums.
};
SAMEBITS_DECLARE_JOB(ChannelSumsJob);

// `out` is like the input.
struct ChannelLinesJob : ChannelJob {
  const void* slope = nullptr;
  const void* offset = nullptr;
  const void* factor = nullptr;  // With a gradient.
};
SAMEBITS_DECLARE_JOB(ChannelLinesJob);

}  // namespace samebits
