// Layers with their types erased, for callers that are not C++.
#pragma once

#include "samebits/core/export.h"
#include "samebits/ops/operator.h"
#include "samebits/serve/recurrent.h"

namespace samebits {

// Takes (input, h, c, lengths, batch_sizes, unsorted_indices, batch_first) to (output, h, c), with
// None for what is absent. It shares the layer's weights.
SAMEBITS_API Operator as_operator(const Recurrent& layer);

}  // namespace samebits
