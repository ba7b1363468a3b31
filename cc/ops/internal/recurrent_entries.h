// The recurrent operators with flat lists of arguments and results, as the operator list needs.
//
// Each forward entry returns (output, h, c, saved), and each backward entry the gradients of the
// input, h, c and the weights. What does not exist or was not asked for is None.
#pragma once

#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {

std::vector<Operator> recurrent_entries();

}  // namespace samebits
