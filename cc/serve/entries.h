// Layers with their types erased, for callers that are not C++.
#pragma once

#include "samebits/core/export.h"
#include "samebits/ops/operator.h"
#include "samebits/serve/model.h"
#include "samebits/serve/recurrent.h"

namespace samebits {

// Takes (input, h, c, lengths, batch_sizes, unsorted_indices, batch_first) to (output, h, c), with
// None for what is absent. It shares the layer's weights.
SAMEBITS_API Operator as_operator(const Recurrent& layer);

// For torch.compile: a program that this process has recorded. It has no weights, may call every
// primitive, and so must be trusted.
struct SAMEBITS_API RecordedModel {
  static Model from(Context& context, std::string_view text, Device device);

  // Throws unless a file may hold a program of this length and these operations.
  static void check(std::string_view text);
};

}  // namespace samebits
