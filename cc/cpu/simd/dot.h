#pragma once

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

// The sum of one group of whole leaves, whose number is a multiple of a register's lanes.
SAMEBITS_DECLARE_PER_ISA(template <class T> T dot_of_group(const T* a, const T* b, int leaves));

}  // namespace samebits::cpu
