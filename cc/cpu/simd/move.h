#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

// Permutes the bytes within each of a row of adjacent groups, such as the channels of pixels.
struct Shuffle {
  static constexpr int kBytes = 16;

  int64_t group = 0;      // Its bytes, up to kBytes.
  bool backward = false;  // Whether the groups are read downwards.
  // For each byte written, which of kBytes loaded it is. They start at the first group that they
  // hold, or end with it if `backward`.
  uint8_t pattern[kBytes] = {};
};

// Moves leading groups of `count`, and returns how many. `from` is the first one's lowest byte.
SAMEBITS_DECLARE_PER_ISA(int64_t shuffle(const Shuffle& how, const char* from, char* to,
                                         int64_t count));

// to[j * to_stride + i] = from[i * from_stride + j], for a T of any size. Every bit is kept.
SAMEBITS_DECLARE_PER_ISA(template <class T> void transpose(const T* from, int64_t from_stride,
                                                           T* to, int64_t to_stride, int64_t rows,
                                                           int64_t columns));

}  // namespace samebits::cpu
