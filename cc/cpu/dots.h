// Products with too few results to fill a register, whose lanes hold leaves instead.
#pragma once

#include "samebits/kernels/matmul.h"

namespace samebits::cpu {

// Whether a product is quicker as separate dot products.
bool is_few_dots(const MatmulJob& job);

void run_as_dots(Context& context, const MatmulJob& job);

}  // namespace samebits::cpu
