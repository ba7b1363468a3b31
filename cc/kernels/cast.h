// Changing dtype.
#pragma once

#include <concepts>
#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/numerics/elements.h"

namespace samebits {

// Converts `count` > 0 contiguous elements between bool, int64, float32 and float64, as
// numerics::convert does. One of the two dtypes is floating.
struct CastJob {
  DType from = DType::kFloat32;
  DType to = DType::kFloat32;
  int64_t count = 0;
  const void* input = nullptr;
  void* out = nullptr;

  // Calls function(From{}, To{}).
  template <class Function>
  void visit(const Function& function) const {
    const auto visit_type = [](DType dtype, const auto& next) {
      if (dtype == DType::kBool) return next(uint8_t{});
      if (dtype == DType::kInt64) return next(int64_t{});
      visit_floating(dtype, next);
    };
    visit_type(from, [&]<class From>(From source) {
      visit_type(to, [&]<class To>(To result) {
        if constexpr (std::floating_point<From> || std::floating_point<To>)
          function(source, result);
      });
    });
  }
};
SAMEBITS_DECLARE_JOB(CastJob);

}  // namespace samebits
