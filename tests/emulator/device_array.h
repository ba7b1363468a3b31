// Arrays in emulated device memory, managed as a framework would: on a non-default stream for each
// device, and with no waiting except to download.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#pragma GCC visibility push(default)

namespace samebits::emulator {

// The stream on which this device's arrays are made, copied and freed.
void* array_stream(int device);

int current_device();

// Copies share the memory. A member throws std::runtime_error if the runtime refuses its work.
class DeviceArray {
 public:
  // Row-major and uninitialised.
  DeviceArray(std::vector<int64_t> shape, DLDataType dtype, int device);

  // A copy of `host` with the same strides, and the same address modulo 16, which is all of its
  // offset that a kernel can tell. The gaps between its elements stay uninitialised.
  static DeviceArray upload(const DLTensor& host, int device);

  // Takes over a tensor in device memory.
  static DeviceArray adopt(DLManagedTensorVersioned* tensor);

  // Waits for the stream, and writes the elements to `to` in row-major order.
  void download(void* to) const;

  // It lives as long as this object does.
  DLTensor view() const;

 private:
  // The description of `like`, with no memory.
  DeviceArray(const DLTensor& like, int device);

  void allocate(size_t bytes);
  int64_t element_size() const { return (dtype_.bits * dtype_.lanes + 7) / 8; }

  // Calls visit(offset, count), in bytes from the first element, for each run of adjacent elements.
  template <typename Visit>
  void for_each_run(const Visit& visit, size_t dim = 0, int64_t offset = 0) const;

  std::shared_ptr<std::byte> memory_;
  size_t byte_offset_ = 0;
  std::vector<int64_t> shape_;
  std::vector<int64_t> strides_;
  DLDataType dtype_ = {};
  int device_ = 0;
};

}  // namespace samebits::emulator

#pragma GCC visibility pop
