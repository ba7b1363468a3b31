// Making tensors, and moving them between devices.
#pragma once

#include <string>
#include <vector>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// An uninitialised row-major tensor.
SAMEBITS_API Tensor empty(Context& context, const Dims& shape, DType dtype = DType::kFloat32,
                          Device device = {});

// A row-major copy of `input`, of any dtype, with every bit kept. `out` is as in elementwise.h.
SAMEBITS_API Tensor copy(Context& context, const TensorView& input, const OptionalView& out = {});

// A row-major copy of `input` on `device`, with every bit kept. One of the two devices must be the
// CPU, unless they are the same. A copy from a GPU to the CPU waits for the context's stream.
SAMEBITS_API Tensor copy_to(Context& context, const TensorView& input, Device device);

// The name of each CUDA device. Empty without a driver, or in a build without CUDA.
SAMEBITS_API std::vector<std::string> cuda_devices();

// Whether this build has CUDA kernels.
SAMEBITS_API bool built_with_cuda();

}  // namespace samebits
