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

}  // namespace samebits
