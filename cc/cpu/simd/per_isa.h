// Choosing an instruction set at run time.
//
// The .cc files of this folder are compiled once for each instruction set, into a namespace of its
// name. They hold inner loops only. Threading, blocking and memory are compiled once, in cc/cpu.
#pragma once

#include <cstdint>

#include "samebits/core/isa.h"

// Declares a routine in each instruction set's namespace.
#define SAMEBITS_DECLARE_PER_ISA(...) \
  namespace scalar {                  \
  __VA_ARGS__;                        \
  }                                   \
  namespace avx2 {                    \
  __VA_ARGS__;                        \
  }                                   \
  namespace avx512 {                  \
  __VA_ARGS__;                        \
  }                                   \
  namespace neon {                    \
  __VA_ARGS__;                        \
  }                                   \
  static_assert(true)

// Calls one: SAMEBITS_FOR_ISA(isa, multiply(block)).
#if defined(__x86_64__)
#define SAMEBITS_FOR_ISA(isa, ...)             \
  ((isa) == Isa::kAvx512 ? avx512::__VA_ARGS__ \
   : (isa) == Isa::kAvx2 ? avx2::__VA_ARGS__   \
                         : scalar::__VA_ARGS__)
#else
#define SAMEBITS_FOR_ISA(isa, ...) ((isa) == Isa::kNeon ? neon::__VA_ARGS__ : scalar::__VA_ARGS__)
#endif

namespace samebits::cpu {

// How many elements of T one register holds.
template <class T>
constexpr int lanes(Isa isa) {
  constexpr int kSize = sizeof(T);
  switch (isa) {
    case Isa::kAvx512:
      return 64 / kSize;
    case Isa::kAvx2:
      return 32 / kSize;
    case Isa::kNeon:
      return 16 / kSize;
    default:
      return 1;
  }
}

}  // namespace samebits::cpu
