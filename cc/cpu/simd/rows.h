#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/range.h"
#include "samebits/kernels/rows.h"

namespace samebits::cpu {

// Runs some of a job's outer * inner rows.
SAMEBITS_DECLARE_PER_ISA(void walk_rows(const RowJob& job, Range rows));

}  // namespace samebits::cpu
