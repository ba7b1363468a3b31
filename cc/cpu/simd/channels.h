#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/channels.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// One block of one channel, whose terms the caller has put side by side.
SAMEBITS_DECLARE_PER_ISA(template <class T> void add_channel(const T* input, const T* grad,
                                                             int count, T unit, T centre,
                                                             T (&sums)[2]));

// One block of some channels, if `inner` is 1. `lanes` has room for 2 * kSumLanes rows of them.
SAMEBITS_DECLARE_PER_ISA(template <class T> void add_channels(const ChannelSumsJob& job,
                                                              int64_t block, Range channels,
                                                              T* lanes));

// For some rows, which run along the channels if `inner` is 1 and otherwise along `inner`.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void draw_lines(const ChannelLinesJob& job, Range rows));

}  // namespace samebits::cpu
