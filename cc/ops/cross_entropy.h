// The cross-entropy loss of floating logits, fused with their softmax.
//
// The input is (C), (N, C) or (N, C, ...). The target holds int64 or int32 class indices, in the
// input's shape without C; or probabilities, in the input's shape and dtype. Class indices are
// counted on the host, so a call on a GPU then waits for the context's stream.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

enum class LossReduction : uint8_t { kNone, kMean, kSum };

// As in PyTorch. The mean over class indices divides by the sum of their weights.
struct CrossEntropyOptions {
  OptionalView weight = {};  // (C).
  int64_t ignore_index = -100;
  LossReduction reduction = LossReduction::kMean;
  double label_smoothing = 0;
};

// Throws an Error of kind kIndex for a class outside [0, C) that is not `ignore_index`.
SAMEBITS_API Tensor cross_entropy(Context& context, const TensorView& input,
                                  const TensorView& target,
                                  const CrossEntropyOptions& options = {});

struct CrossEntropyGradients {
  Tensor input;
  Tensor target;  // Undefined unless asked for, which takes probabilities.
};

SAMEBITS_API CrossEntropyGradients cross_entropy_backward(Context& context, const TensorView& grad,
                                                          const TensorView& input,
                                                          const TensorView& target,
                                                          const CrossEntropyOptions& options = {},
                                                          bool for_target = false);

}  // namespace samebits
