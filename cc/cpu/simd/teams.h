#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/range.h"
#include "samebits/kernels/teams.h"

namespace samebits::cpu {

// Does the work of some of a job's teams, one after another.
SAMEBITS_DECLARE_PER_ISA(void run_teams(const TeamJob& job, Range some));

}  // namespace samebits::cpu
