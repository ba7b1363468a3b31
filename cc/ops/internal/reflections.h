// QR and its reflections, for other fronts. Each row of these stacks is a column of its matrix.
#pragma once

#include "samebits/ops/internal/call.h"

namespace samebits {

// In place, as LAPACK stores it. The scales are a stack of one row.
void factor_qr(Call& call, const TensorView& a, const TensorView& scales);

// Replaces x by Q x, where Q is the product of one stored reflection for each scale, or by
// Qᵀ x. With `is_upper`, x has zeros below its diagonal, which Q's later reflections leave alone.
void multiply_by_q(Call& call, const TensorView& stored, const TensorView& scales,
                   const TensorView& x, bool transposed, bool is_upper);

}  // namespace samebits
