#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

inline constexpr int64_t kDrawChunk = 1024;

// Writes u of numerics/random.h for `count` <= kDrawChunk elements from `first`, which starts a
// block.
SAMEBITS_DECLARE_PER_ISA(template <class T> void draw(uint64_t seed, uint64_t stream, int64_t first,
                                                      int64_t count, T* out));

}  // namespace samebits::cpu
