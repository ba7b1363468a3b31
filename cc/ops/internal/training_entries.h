// The operators of a training step with flat lists of arguments and results, as the operator list
// needs.
//
// An optimizer's entry returns nothing if `in_place`, and otherwise the new parameter and state.
#pragma once

#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {

std::vector<Operator> training_entries();

}  // namespace samebits
