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

}  // namespace samebits::cpu
