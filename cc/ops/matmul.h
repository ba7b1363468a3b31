// Matrix products of floating tensors. float16 and bfloat16 are computed in float32 and rounded
// once, after the bias.
//
// Each element is a dot product in one fixed order, which docs/numerics.md gives. So it has the
// same bits whatever the other rows, columns and batches are. `out` is as in elementwise.h.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// (..., M, K) by (..., K, N) gives (..., M, N), and the leading dims broadcast. A 1-dim `input` is
// a row and a 1-dim `other` a column, whose added dim is left out of the result.
SAMEBITS_API Tensor matmul(Context& context, const TensorView& input, const TensorView& other,
                           const OptionalView& out = {});

// input weight^T + bias, for input (..., K), weight (N, K) and bias (N). Or weight (K), with a
// 0-dim bias, which drops the last dim. The bias is added last.
SAMEBITS_API Tensor linear(Context& context, const TensorView& input, const TensorView& weight,
                           const OptionalView& bias = {}, const OptionalView& out = {});

}  // namespace samebits
