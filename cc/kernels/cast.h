// Changing precision.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"

namespace samebits {

// Rounds `count` > 0 contiguous elements of int64, float32 or float64 to float32 or float64.
struct CastJob {
  DType from = DType::kFloat32;
  DType to = DType::kFloat32;
  int64_t count = 0;
  const void* input = nullptr;
  void* out = nullptr;

  // Calls function(From{}, To{}).
  template <class Function>
  void visit(const Function& function) const {
    visit_floating(to, [&](auto result) {
      if (from == DType::kInt64) return function(int64_t{}, result);
      visit_floating(from, [&](auto source) { function(source, result); });
    });
  }
};
SAMEBITS_DECLARE_JOB(CastJob);

}  // namespace samebits
