// Looking up rows of a floating table. The indices are int64 or int32, on the table's
// device. To check them, a call on a GPU waits for the context's stream.
#pragma once

#include <cstdint>
#include <optional>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// Indices of shape (...) and a (rows, width) weight give (..., width), with every bit kept. Throws
// an Error of kind kIndex for an index outside [0, rows). `out` is as in elementwise.h.
SAMEBITS_API Tensor embedding(Context& context, const TensorView& input, const TensorView& weight,
                              const OptionalView& out = {});

// The gradient of a weight with `rows` rows. Each is the dot product of ones with the gradients of
// its occurrences, in row-major order, and is divided by their number if `scale_grad_by_freq`. Row
// `padding_idx`, in [0, rows), gets zeros.
SAMEBITS_API Tensor embedding_backward(Context& context, const TensorView& grad,
                                       const TensorView& input, int64_t rows,
                                       std::optional<int64_t> padding_idx = {},
                                       bool scale_grad_by_freq = false);

}  // namespace samebits
