#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/progression.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// Each does the part of a job that is at `positions`.
SAMEBITS_DECLARE_PER_ISA(void fill(const CountJob& job, Range positions));
SAMEBITS_DECLARE_PER_ISA(void fill(const LinesJob& job, Range positions));

}  // namespace samebits::cpu
