// Growing a cache without copying it.
#pragma once

#include <cstdint>

#include "samebits/ops/internal/primitive.h"

namespace samebits::program {

// `input` and then `more`, along a dim that is outermost in the result's memory, which has room to
// spare after it. If `input` is such a result, and the longest yet in that memory, only `more` is
// written. So no tensor that anyone holds ever changes, and a cache may be continued in two ways.
Tensor append(Context& context, View input, View more, int64_t dim);

}  // namespace samebits::program
