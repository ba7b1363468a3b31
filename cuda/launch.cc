#include "samebits/cuda/launch.h"

#include <limits>

#include "samebits/core/error.h"

namespace samebits::cuda {

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Reported here, so it must not surface again in a later call.
  internal::fail(ErrorKind::kRuntime, "CUDA could not ", action, ": ", cudaGetErrorString(status),
                 " (", cudaGetErrorName(status), ")");
}

Device current_device() {
  int index = 0;
  check(cudaGetDevice(&index), "find a device");
  return Device::cuda(index);
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, current_device().index), "describe the device");
  return value;
}

// Always the most, since other threads launch the same kernel with other sizes.
static void raise_shared_memory(const void* kernel) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        "raise a kernel's shared memory");
}

int64_t resident_blocks(const void* kernel, size_t shared_bytes) {
  const int limit = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  if (shared_bytes > static_cast<size_t>(limit) || attribute(cudaDevAttrCooperativeLaunch) == 0) {
    return 0;
  }
  raise_shared_memory(kernel);
  int each = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, kThreads, shared_bytes),
        "find a kernel's occupancy");
  return int64_t{each} * multiprocessors();
}

void launch_erased(const Context& context, const void* kernel, const Launch& shape,
                   const void* arguments) {
  SAMEBITS_CHECK(shape.blocks <= std::numeric_limits<int>::max(), "the job needs ", shape.blocks,
                 " CUDA blocks, which is more than one launch can have");
  constexpr size_t kSharedByDefault = 48 << 10;
  if (shape.shared_bytes > kSharedByDefault) raise_shared_memory(kernel);
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = 1;
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(shape.blocks), static_cast<unsigned>(shape.blocks_y));
  config.blockDim = dim3(kThreads);
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream_of(context);
  config.attrs = &cooperative;
  config.numAttrs = shape.cooperative ? 1 : 0;
  void* pointer = const_cast<void*>(arguments);
  check(cudaLaunchKernelExC(&config, kernel, &pointer), "launch a kernel");
}

}  // namespace samebits::cuda
