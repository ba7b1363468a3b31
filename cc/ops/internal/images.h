// Tensors of shape (N, C, ...), which may have their channels last in memory.
#pragma once

#include "samebits/core/dims.h"
#include "samebits/kernels/range.h"

namespace samebits {

inline Dims image_strides(const Dims& shape, bool channels_last) {
  Dims strides = contiguous_strides(shape);
  if (channels_last) {
    for (int dim = 2; dim < shape.size(); ++dim) strides[dim] *= larger(shape[1], 1);
    strides[1] = 1;
  }
  return strides;
}

}  // namespace samebits
