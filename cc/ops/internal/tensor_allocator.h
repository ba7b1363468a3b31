// An allocator that makes whole results, so that they can be another library's own tensors.
#pragma once

#include "samebits/core/allocator.h"
#include "samebits/core/tensor.h"

namespace samebits {

class SAMEBITS_API TensorAllocator : public Allocator {
 public:
  ~TensorAllocator() override;

  // The strides are dense, in some order of the dims. Throws if there is no memory.
  virtual Tensor empty(const Dims& shape, const Dims& strides, DType dtype, Device device) = 0;
};

}  // namespace samebits
