// Asking for memory before it is needed.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits::cpu {

// The cache lines of `Count` elements, which need not exist.
template <int Count, class T>
SAMEBITS_INLINE void prefetch(const T* from) {
  SAMEBITS_UNROLL for (int i = 0; i < Count; i += 64 / sizeof(T)) __builtin_prefetch(from + i);
}

// How near to the processor a line is brought.
enum class Cache : uint8_t { kL2 = 2, kL1 = 3 };

// Fetches base[offset]. It need not exist, as it would have to for a pointer to it.
template <Cache kCache = Cache::kL1, class T>
SAMEBITS_INLINE void prefetch(const T* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, static_cast<int>(kCache));
}

// For a loop that reads 16 bytes a turn from each of `Streams` rows, so that a cache line lasts
// four turns. Each turn asks for a quarter of the rows' lines, `ahead` elements further on.
template <int Streams, class T>
SAMEBITS_INLINE void prefetch_quarter(const T* first, int64_t stride, int64_t turn, int64_t ahead) {
  constexpr int64_t kQuarter = (Streams + 3) / 4;
  const int64_t start = ahead + (turn & 3) * kQuarter * stride;
  SAMEBITS_UNROLL for (int64_t i = 0; i < kQuarter; ++i) prefetch(first, start + i * stride);
}

// Rows of bytes that will be read soon. A loop that is busy with arithmetic brings them to the L2
// cache a few lines at a time.
struct Ahead {
  SAMEBITS_INLINE void fetch_some() {
    for (int64_t i = 0; i < lines && row < rows; ++i) {
      prefetch<Cache::kL2>(static_cast<const char*>(data), row * stride + offset);
      offset += 64;
      if (offset < bytes) continue;
      offset = 0;
      ++row;
    }
  }

  const void* data;
  int64_t stride;
  int64_t rows;
  int64_t bytes;
  int64_t lines;  // At a time.
  int64_t row = 0;
  int64_t offset = 0;
};

}  // namespace samebits::cpu
