// Changing a tensor's dtype, as one step of an operator.
#pragma once

#include "samebits/kernels/cast.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

// The dtypes must be ones that CastJob takes.
inline Tensor convert(Call& call, const TensorView& input, DType dtype) {
  const TensorView x = call.contiguous(input);
  Tensor result = call.empty(x.shape, dtype);
  if (x.numel() > 0) call.run(CastJob{x.dtype, dtype, x.numel(), x.data, result.data});
  return result;
}

}  // namespace samebits
