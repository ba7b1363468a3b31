// Convolutions with one channel in and one out for each group, which leave a product nothing to
// reuse.
#pragma once

#include "samebits/kernels/convolution.h"

namespace samebits::cpu {

// Does nothing and returns false unless the job is of that kind, and has enough groups to fill a
// register.
bool run_depthwise(Context& context, const ConvolutionJob& job);

}  // namespace samebits::cpu
