// Reordering the elements of a tensor of any dtype. Every bit is kept.
//
// A negative dim counts from the end, and a tensor with no dims takes dim 0 or -1.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// Reverses each of `dims`. Throws if one is given twice.
SAMEBITS_API Tensor flip(Context& context, const TensorView& input, const Dims& dims);

// Moves element i of dims[k] to (i + shifts[k]) mod its size. With no dims, it does that with one
// shift to the elements in row-major order.
SAMEBITS_API Tensor roll(Context& context, const TensorView& input, const Dims& shifts,
                         const Dims& dims = {});

}  // namespace samebits
