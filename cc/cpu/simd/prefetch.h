// Asking for memory before it is needed.
#pragma once

#include "samebits/numerics/lane.h"

namespace samebits::cpu {

// The cache lines of `Count` elements, which need not exist.
template <int Count, class T>
SAMEBITS_INLINE void prefetch(const T* from) {
  SAMEBITS_UNROLL for (int i = 0; i < Count; i += 64 / sizeof(T)) __builtin_prefetch(from + i);
}

}  // namespace samebits::cpu
