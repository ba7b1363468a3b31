// One step along a leaf.
#pragma once

#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {

// sum + a b, for registers that hold elements of type T.
template <class T>
SAMEBITS_INLINE Vec<Wide<T>> take_step(Vec<Wide<T>> a, Vec<Wide<T>> b, Vec<Wide<T>> sum) {
#if defined(SAMEBITS_ISA_AVX512)
  if constexpr (std::is_same_v<T, Pair>) {
    // The intrinsic would need a target of its own, in every function that this is inlined into.
    __m512 result = sum.raw[0].raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(a.raw[0].raw), "v"(b.raw[0].raw));
    sum.raw[0].raw = result;
    return sum;
  }
#endif
  return fma(a, b, sum);
}

}  // namespace samebits::cpu::SAMEBITS_ISA
