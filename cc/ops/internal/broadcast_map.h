// The whole of an operator that applies a formula to operands that broadcast.
#pragma once

#include <span>

#include "samebits/numerics/pointwise.h"
#include "samebits/ops/operator.h"

namespace samebits {

// `formula` is an index into numerics::PointwiseFormulas. At least one operand must be a tensor,
// and numbers are rounded to its dtype.
Tensor broadcast_map(Context& context, const char* name, int formula,
                     std::span<const Operand> operands, const OptionalView& out);

// An entry for the operator list, whose parameters are `input`, `other`, `third` and `out`, less
// those that the formula lacks.
Operator broadcasting(const char* name, int formula, int inputs);

template <class Formula>
Operator broadcasting(const char* name) {
  static_assert(Formula::kScalars == 0);
  return broadcasting(name, numerics::PointwiseFormulas::index_of<Formula>(), Formula::kInputs);
}

}  // namespace samebits
