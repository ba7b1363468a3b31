// The ranges, rearrangements and comparisons, with the parameters that the list of operators has.
#pragma once

#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {

std::vector<Operator> basic_entries();

}  // namespace samebits
