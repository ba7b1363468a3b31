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

// Fetches base[offset]. It need not exist, as it would have to for a pointer to it.
template <class T>
SAMEBITS_INLINE void prefetch(const T* base, int64_t offset) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(base) + offset * sizeof(T);
  __builtin_prefetch(reinterpret_cast<const void*>(address));
}

}  // namespace samebits::cpu
