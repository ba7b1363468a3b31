#include "tests/emulator/device_array.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "tests/emulator/emulator.h"

namespace samebits::emulator {
namespace {

constexpr size_t kWidestAccess = 16;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t stream_of(int device) {
  static const auto streams = [] {
    std::array<cudaStream_t, kDevices> created = {};
    const int current = current_device();
    for (int i = 0; i < kDevices; ++i) {
      check(cudaSetDevice(i));
      check(cudaStreamCreateWithFlags(&created[i], cudaStreamNonBlocking));
    }
    check(cudaSetDevice(current));
    return created;
  }();
  return streams.at(device);
}

}  // namespace

void* array_stream(int device) { return stream_of(device); }

int current_device() {
  int device = 0;
  check(cudaGetDevice(&device));
  return device;
}

DeviceArray::DeviceArray(std::vector<int64_t> shape, DLDataType dtype, int device)
    : shape_(std::move(shape)), strides_(shape_.size()), dtype_(dtype), device_(device) {
  int64_t count = 1;
  for (size_t dim = shape_.size(); dim-- > 0; count *= shape_[dim]) strides_[dim] = count;
  allocate(count * element_size());
}

DeviceArray::DeviceArray(const DLTensor& like, int device)
    : shape_(like.shape, like.shape + like.ndim),
      strides_(like.strides, like.strides + like.ndim),
      dtype_(like.dtype),
      device_(device) {}

DeviceArray DeviceArray::adopt(DLManagedTensorVersioned* tensor) {
  DeviceArray array(tensor->dl_tensor, tensor->dl_tensor.device.device_id);
  array.memory_.reset(static_cast<std::byte*>(tensor->dl_tensor.data),
                      [tensor](void*) { tensor->deleter(tensor); });
  array.byte_offset_ = tensor->dl_tensor.byte_offset;
  return array;
}

void DeviceArray::allocate(size_t bytes) {
  void* pointer = nullptr;
  cudaStream_t stream = stream_of(device_);
  check(cudaMallocAsync(&pointer, bytes, stream));
  memory_.reset(static_cast<std::byte*>(pointer), [stream](void* p) { cudaFreeAsync(p, stream); });
}

template <typename Visit>
void DeviceArray::for_each_run(const Visit& visit, size_t dim, int64_t offset) const {
  if (dim == shape_.size()) return visit(offset, element_size());
  if (dim + 1 == shape_.size() && strides_[dim] == 1) {
    return visit(offset, shape_[dim] * element_size());
  }
  for (int64_t i = 0; i < shape_[dim]; ++i) {
    for_each_run(visit, dim + 1, offset + i * strides_[dim] * element_size());
  }
}

DeviceArray DeviceArray::upload(const DLTensor& host, int device) {
  DeviceArray array(host, device);
  if (std::ranges::count(array.shape_, 0) != 0) return array;

  int64_t below = 0;
  int64_t above = array.element_size();
  for (int dim = 0; dim < host.ndim; ++dim) {
    const int64_t reach = (host.shape[dim] - 1) * host.strides[dim] * array.element_size();
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const std::byte* from = static_cast<const std::byte*>(host.data) + host.byte_offset;
  array.byte_offset_ = reinterpret_cast<uintptr_t>(from - below) % kWidestAccess + below;
  array.allocate(array.byte_offset_ + above);

  std::byte* to = array.memory_.get() + array.byte_offset_;
  array.for_each_run([&](int64_t offset, size_t count) {
    check(cudaMemcpyAsync(to + offset, from + offset, count, cudaMemcpyHostToDevice,
                          stream_of(device)));
  });
  return array;
}

void DeviceArray::download(void* to) const {
  auto* next = static_cast<std::byte*>(to);
  for_each_run([&](int64_t offset, size_t count) {
    check(cudaMemcpyAsync(next, memory_.get() + byte_offset_ + offset, count,
                          cudaMemcpyDeviceToHost, stream_of(device_)));
    next += count;
  });
  check(cudaStreamSynchronize(stream_of(device_)));
}

DLTensor DeviceArray::view() const {
  return {.data = memory_.get(),
          .device = {kDLCUDA, device_},
          .ndim = static_cast<int32_t>(shape_.size()),
          .dtype = dtype_,
          .shape = const_cast<int64_t*>(shape_.data()),
          .strides = const_cast<int64_t*>(strides_.data()),
          .byte_offset = byte_offset_};
}

}  // namespace samebits::emulator
