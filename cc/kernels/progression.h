// Filling memory with evenly spaced values.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/numerics/progression.h"

namespace samebits {

// out[i] = formula.at<T>(i), for `count` > 0 elements.
template <class Formula>
struct ProgressionJob {
  // Calls function(T{}). Signed and unsigned integers of one size are written alike.
  template <class Function>
  void visit(const Function& function) const {
    numerics::Elements::visit(static_cast<int>(dtype), [&]<class T>(T) {
      if constexpr (std::is_integral_v<T>) {
        function(std::make_unsigned_t<T>{});
      } else if constexpr (std::is_same_v<Formula, numerics::Lines> && !numerics::kIsComplex<T>) {
        function(T{});
      }
    });
  }

  Formula formula;
  DType dtype;
  int64_t count;
  void* out;
};

using CountJob = ProgressionJob<numerics::Count>;  // For integer dtypes.
SAMEBITS_DECLARE_JOB(CountJob);

using LinesJob = ProgressionJob<numerics::Lines>;  // For integer and floating dtypes.
SAMEBITS_DECLARE_JOB(LinesJob);

}  // namespace samebits
