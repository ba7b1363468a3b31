// The operators that only Python's `reproducible()` calls.
#pragma once

#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {

std::vector<Operator> private_entries();

}  // namespace samebits
