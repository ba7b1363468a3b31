// Formulas of whole rows, which hold their own arguments.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/one_of.h"
#include "samebits/numerics/cross_entropy.h"
#include "samebits/numerics/rows.h"

namespace samebits {

using RowFormula =
    OneOf<numerics::Softmax, numerics::LogSoftmax, numerics::SoftmaxBackward,
          numerics::LogSoftmaxBackward, numerics::LayerNorm, numerics::LayerNormBackward,
          numerics::CrossEntropy, numerics::CrossEntropyBackward, numerics::RootOfSquares>;

// Whether a formula's rows may lie along another dim than the last.
template <class Formula, class T>
inline constexpr bool kTakesAnyDim = std::is_same_v<Formula, numerics::Softmax<T>> ||
                                     std::is_same_v<Formula, numerics::LogSoftmax<T>> ||
                                     std::is_same_v<Formula, numerics::SoftmaxBackward<T>> ||
                                     std::is_same_v<Formula, numerics::LogSoftmaxBackward<T>>;

// Non-empty row-major tensors of shape (outer, size, inner), whose rows lie along the middle dim.
struct RowShape {
  int64_t outer = 0;
  int64_t size = 0;  // At most numerics::kMaxRowSize.
  int64_t inner = 1;
  // For the CPU alone: the rows that share a lane of a sum over rows run in order, on one thread.
  bool by_lane = false;
};

struct RowJob {
  RowFormula formula;
  RowShape shape;
};
SAMEBITS_DECLARE_JOB(RowJob);

}  // namespace samebits
