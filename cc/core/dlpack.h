// Tensors to and from DLPack. Only this header needs DLPack's own.
#pragma once

#include <string_view>

#include "dlpack/dlpack.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// Shares the tensor's memory until the result's deleter is called.
SAMEBITS_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

// If the dtype, the device or the rank is not supported, the error names `function` and `argument`.
SAMEBITS_API TensorView from_dlpack(const DLTensor& tensor, std::string_view function,
                                    std::string_view argument);

}  // namespace samebits
