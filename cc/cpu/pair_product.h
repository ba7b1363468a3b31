// One thread's product of bfloat16 matrices on vdpbf16ps, where that gives the usual bits.
#pragma once

#include <cstdint>

#include "samebits/core/isa.h"
#include "samebits/kernels/matrix.h"
#include "samebits/numerics/elements.h"

namespace samebits::cpu {

// c = a b, for a depth of one group at most. The workspace grows with m, and not with n.
struct PairProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  Matrix<const numerics::BFloat16> a;
  Matrix<const numerics::BFloat16> b;
  Matrix<float> c;  // Rows are contiguous.
};

// In floats.
int64_t pair_workspace_size(int64_t m, int64_t k);

// Returns false, with c in any state, if the CPU, the strides or the exponents rule it out.
bool try_in_pairs(Isa isa, const PairProduct& product, float* workspace);

}  // namespace samebits::cpu
