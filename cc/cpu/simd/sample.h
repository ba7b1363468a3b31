#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/sample.h"

namespace samebits::cpu {

// The job's `out` and `grad_grid` for some points, which count through all images.
SAMEBITS_DECLARE_PER_ISA(void sample(const SampleJob& job, Range points));

// The terms that have met in a pixel of `grad_input`. That holds the sum of their last leaf.
struct PixelTerms {
  uint32_t count;  // Which may wrap around, as a group's size divides 2^32.
  uint32_t slot;   // Of the sums of its earlier leaves, counted from 1. Zero if there are none.
};

// The job's `grad_input` for some channels of an image. There must be room for `terms` of each
// pixel, and for two `sums` of each channel and of each slot that there can be.
SAMEBITS_DECLARE_PER_ISA(void spread(const SampleJob& job, int64_t image, Range channels,
                                     PixelTerms* terms, void* sums));

}  // namespace samebits::cpu
