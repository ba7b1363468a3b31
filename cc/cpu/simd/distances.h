#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/distances.h"

namespace samebits::cpu {

// The job's results for some rows.
SAMEBITS_DECLARE_PER_ISA(void measure_rows(const DistancesJob& job, Range rows));

}  // namespace samebits::cpu
