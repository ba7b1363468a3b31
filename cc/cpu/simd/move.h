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

inline constexpr int64_t kCacheLine = 64;

// A memcpy, for the rows of a gather, which meanwhile fetches as many bytes from `next`.
SAMEBITS_DECLARE_PER_ISA(void copy_row(const char* from, char* to, int64_t bytes,
                                       const char* next));

// Rows of adjacent bytes, at least kCacheLine of them. Strides count bytes.
struct ByteRows {
  const char* from;  // As for `shuffle`.
  char* to;
  int64_t from_stride;
  int64_t to_stride;
  int64_t count;
  int64_t bytes;
};

// Moves them whole, fetching each during the one before. `how.group` divides Shuffle::kBytes, or is
// zero for a plain copy, as it must be for the scalar instruction set.
SAMEBITS_DECLARE_PER_ISA(void move_rows(const Shuffle& how, const ByteRows& rows));

// to[j * to_stride + i] = from[i * from_stride + j], for a T of any size. Every bit is kept.
SAMEBITS_DECLARE_PER_ISA(template <class T> void transpose(const T* from, int64_t from_stride,
                                                           T* to, int64_t to_stride, int64_t rows,
                                                           int64_t columns));

}  // namespace samebits::cpu
