#include "python/bindings/torch_results.h"

#include <sys/mman.h>

#include <string>

#include "python/bindings/torch.h"

namespace samebits::python {
namespace {

// Touching a fresh page costs more than most operators spend on it, and a huge one far less.
void ask_for_huge_pages(void* data, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, data, bytes) != nullptr) {
    madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

// A tensor that torch has made, which is the owner of a result.
struct TorchResults::Made {
  Handle handle;
  TensorView view;
};

struct TorchResults::Release {
  void operator()(Made* made) const {
    destroy(made->handle);
    delete made;
  }

  int32_t (*destroy)(Handle);
};

TorchResults::TorchResults(const Object& names, Producer producer)
    : producer_(std::move(producer)),
      cpu_(c_function<int32_t (*)()>(names, "device_type_cpu")()),
      cuda_(c_function<int32_t (*)()>(names, "device_type_cuda")()),
      empty_strided_(c_function<decltype(empty_strided_)>(names, "empty_strided")),
      data_of_(c_function<decltype(data_of_)>(names, "get_data_ptr")),
      destroy_(c_function<decltype(destroy_)>(names, "delete_tensor_object")),
      to_python_(c_function<decltype(to_python_)>(names, "to_python")) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    dtypes_[i] =
        c_function<int32_t (*)()>(names, ("dtype_" + std::string(kDTypes[i].name)).c_str())();
  }
}

Tensor TorchResults::empty(const Dims& shape, const Dims& strides, DType dtype, Device device) {
  const size_t bytes = numel(shape) * size_of(dtype);
  Handle handle = nullptr;
  const int32_t status = empty_strided_(shape.size(), shape.begin(), strides.begin(),
                                        dtypes_[static_cast<size_t>(dtype)],
                                        device.is_cuda() ? cuda_ : cpu_, device.index, &handle);
  SAMEBITS_CHECK_AS(kMemory, status == 0, "cannot allocate ", bytes, " bytes on ", device);
  void* data = nullptr;
  data_of_(handle, &data);
  if (!device.is_cuda()) ask_for_huge_pages(data, bytes);
  auto* const made = new Made{handle, TensorView(data, dtype, shape, strides, device)};
  return {made->view, std::shared_ptr<void>(made, Release{destroy_})};
}

std::shared_ptr<void> TorchResults::allocate(size_t bytes, Device device, Stream stream) {
  return producer_.allocate(bytes, device, stream);
}

Object TorchResults::wrap(const Tensor& tensor) const {
  if (std::get_deleter<Release>(tensor.owner()) != nullptr) {
    const auto& [handle, view] = *static_cast<const Made*>(tensor.owner().get());
    if (tensor.data == view.data && tensor.dtype == view.dtype && tensor.shape == view.shape &&
        tensor.strides == view.strides) {
      return Object(to_python_(handle));
    }
  }
  return Object(PyObject_CallMethod(producer_.wrap(tensor).get(), "clone", nullptr));
}

}  // namespace samebits::python
