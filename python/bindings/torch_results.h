// Results that are ordinary torch tensors. torch owns their storage, so it can resize that, and on
// a GPU its allocator knows it for `record_stream`.
#pragma once

#include <array>
#include <cstdint>

#include "python/bindings/dlpack.h"
#include "samebits/ops/internal/tensor_allocator.h"

namespace samebits::python {

// It needs no GIL to allocate, since it goes through torch's stable C interface.
class TorchResults final : public TensorAllocator {
 public:
  // Takes samebits._torch.private, and the library that torch's tensors come from.
  TorchResults(const Object& names, Producer producer);

  Tensor empty(const Dims& shape, const Dims& strides, DType dtype, Device device) override;
  std::shared_ptr<void> allocate(size_t bytes, Device device, Stream stream) override;

  // The torch tensor for a result, or a copy of any other.
  Object wrap(const Tensor& tensor) const;

 private:
  using Handle = void*;  // An at::Tensor.
  struct Made;
  struct Release;

  Producer producer_;
  std::array<int32_t, kDTypes.size()> dtypes_{};
  int32_t cpu_;
  int32_t cuda_;
  int32_t (*empty_strided_)(int64_t, const int64_t*, const int64_t*, int32_t, int32_t, int32_t,
                            Handle*);
  int32_t (*data_of_)(Handle, void**);
  int32_t (*destroy_)(Handle);
  PyObject* (*to_python_)(Handle);
};

}  // namespace samebits::python
