#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

// Applies a formula of numerics::PointwiseFormulas to `count` contiguous elements.
SAMEBITS_DECLARE_PER_ISA(template <class T> void map(int formula, const T* const* inputs,
                                                     const T* scalars, T* out, int64_t count));

// The same for numerics::RandomFormulas.
SAMEBITS_DECLARE_PER_ISA(template <class T> void map_random(int formula, const T* const* inputs,
                                                            const T* scalars, T* out,
                                                            int64_t count));

}  // namespace samebits::cpu
