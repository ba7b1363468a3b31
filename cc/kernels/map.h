// Elementwise formulas.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"

namespace samebits {

// out[i] = formula(inputs[0][i], ..., scalars...), for a row-major `out` of `count` > 0 elements.
// An input may be `out` itself.
struct MapJob {
  static constexpr int kMaxInputs = 3;
  static constexpr int kMaxScalars = 2;

  int formula = 0;  // In numerics::PointwiseFormulas.
  DType dtype = DType::kFloat32;
  int64_t count = 0;
  void* out = nullptr;
  int input_count = 0;
  Strided inputs[kMaxInputs];
  // These are rounded to the dtype before use. An input with no data is its number throughout.
  double numbers[kMaxInputs] = {};
  double scalars[kMaxScalars] = {};
};
SAMEBITS_DECLARE_JOB(MapJob);

}  // namespace samebits
