#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/scatter.h"

namespace samebits::cpu {

// Settles some runs of a plan whose inner lines are contiguous, for one of its outer positions.
SAMEBITS_DECLARE_PER_ISA(template <class T> void add_runs(const ScatterPlan& plan, Range runs,
                                                          const T* source, T* out));

// The terms that have met in a slot so far.
template <class T>
struct Tally {
  T sum;
  int32_t count;
};

// Settles those of `size` contiguous slots whose count is not zero.
SAMEBITS_DECLARE_PER_ISA(template <class T> void settle_row(ScatterRule rule,
                                                            const Tally<T>* tallies, int64_t size,
                                                            T* out));

}  // namespace samebits::cpu
