#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/bags.h"

namespace samebits::cpu {

// The job's results for some bags.
SAMEBITS_DECLARE_PER_ISA(void join_bags(const BagsJob& job, Range bags));

}  // namespace samebits::cpu
