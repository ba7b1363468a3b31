// Formulas of random numbers.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"

namespace samebits {

// out[i] = formula(u[i], input[i], scalars...) for `count` > 0 contiguous elements, where u is the
// draw of numerics/random.h. `input` may be `out` itself.
struct RandomJob {
  static constexpr int kMaxScalars = 6;

  int formula = 0;  // In numerics::RandomFormulas.
  DType dtype = DType::kFloat32;
  uint64_t seed = 0;
  uint64_t stream = 0;
  int64_t first = 0;  // Where element 0 lies in the draw. It starts a block of Philox.
  int64_t count = 0;
  const void* input = nullptr;  // If the formula has one.
  void* out = nullptr;
  double scalars[kMaxScalars] = {};  // Rounded to the dtype before use.
};
SAMEBITS_DECLARE_JOB(RandomJob);

}  // namespace samebits
