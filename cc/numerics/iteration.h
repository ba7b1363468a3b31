// The shape of a formula that loops until its element is done. Such a formula is in float64 only.
//
// A vector loops for as long as any of its lanes needs to, and a lane that is done stays as it is.
// So no result depends on its neighbours. A flag is 1 or 0.
#pragma once

#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"

#if defined(__CUDA_ARCH__)
#define SAMEBITS_NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define SAMEBITS_NO_UNROLL  // nvcc's pass for the host passes a pragma on unread.
#else
#define SAMEBITS_NO_UNROLL _Pragma("GCC unroll 1")
#endif

namespace samebits::numerics {

// With `Draws`, two uniform numbers follow the operands, and a result of kRejected asks for others.
template <int Operands, bool Draws = false>
struct Iteration : Pointwise<Operands + (Draws ? 2 : 0)> {
  static constexpr int kOperands = Operands;
  static constexpr bool kDraws = Draws;
};

inline constexpr double kRejected = -1;

// Whether a comparison holds in some lane.
SAMEBITS_INLINE bool any(bool condition) { return condition; }

template <class V, class Mask>
SAMEBITS_INLINE V flag(Mask condition) {
  return select(condition, V(1), V(0));
}

}  // namespace samebits::numerics
