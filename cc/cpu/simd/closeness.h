#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/closeness.h"

namespace samebits::cpu {

inline constexpr int64_t kPairsPerChunk = 1024;

// Each takes up to kPairsPerChunk contiguous pairs.
SAMEBITS_DECLARE_PER_ISA(void mark_close(const Closeness& rule, const void* a, const void* b,
                                         int64_t count, bool* out));
SAMEBITS_DECLARE_PER_ISA(bool all_close(const Closeness& rule, const void* a, const void* b,
                                        int64_t count));

}  // namespace samebits::cpu
