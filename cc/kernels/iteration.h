// Elementwise formulas that loop: series, recurrences and rejection samplers.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"

namespace samebits {

// out[i] = formula(operands[i]...) for `count` > 0 contiguous float64 elements. One that draws
// makes the attempts of numerics/rejection.h.
struct IterationJob {
  static constexpr int kMaxOperands = 3;

  int formula = 0;  // In numerics::Iterations.
  int operand_count = 0;
  bool draws = false;
  uint64_t seed = 0;
  uint64_t stream = 0;
  int64_t count = 0;
  const double* operands[kMaxOperands] = {};
  int64_t masks[kMaxOperands] = {};  // Element i is at i & mask, so 0 repeats one number.
  double* out = nullptr;
};
SAMEBITS_DECLARE_JOB(IterationJob);

}  // namespace samebits
