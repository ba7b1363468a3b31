// Allocating, clearing and copying.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "samebits/core/tensor.h"
#include "samebits/kernels/job.h"

namespace samebits {

// Copies between two non-empty views of one shape and dtype, on one device. Every bit is kept.
struct CopyJob {
  TensorView from;
  TensorView to;
};
SAMEBITS_DECLARE_JOB(CopyJob);

// Copies bytes between the host and the device. Host memory is free for other use on return.
struct TransferJob {
  const void* from;
  void* to;
  size_t bytes;
  bool to_host;
};
SAMEBITS_DECLARE_JOB(TransferJob);

struct ZeroJob {
  void* data;
  size_t bytes;
};
SAMEBITS_DECLARE_JOB(ZeroJob);

// At least 1. Throws if it overflows.
size_t byte_count(int64_t count, int64_t element_size);

// Memory from the context's allocator or the device's own, never null. Throws if there is none.
std::shared_ptr<void> allocate(const Context& context, Device device, int64_t count,
                               int64_t element_size);

// Memory that lasts until this object ends. Scratch objects nest. CPU blocks stay with the context,
// so a repeated call allocates nothing.
class Scratch {
 public:
  Scratch(Context& context, Device device)
      : context_(context), device_(device), first_(context.scratch_in_use_) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  void* take(int64_t count, int64_t element_size) { return take(device_, count, element_size); }
  void* take(Device device, int64_t count, int64_t element_size);

  template <class T>
  T* take(int64_t count) {
    return static_cast<T*>(take(count, sizeof(T)));
  }

 private:
  Context& context_;
  Device device_;
  size_t first_;
};

}  // namespace samebits
