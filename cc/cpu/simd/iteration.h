#pragma once

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

// The arguments of a formula, for some elements.
struct IterationBlock {
  static constexpr int kMostArguments = 4;
  static constexpr int kSize = 512;
  static constexpr int kStretch = 16;  // The loops take at most this many elements at a time.

  alignas(64) double arguments[kMostArguments][kSize];
};

// Applies a formula of numerics::Iterations to `count` elements, and to any others up to a whole
// stretch. The results take the place of the first argument.
SAMEBITS_DECLARE_PER_ISA(void iterate(int formula, IterationBlock& block, int count));

}  // namespace samebits::cpu
