#include "samebits/cuda/launch.h"
#include "samebits/kernels/cuda_device.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

// The runtime has no way to leave a thread without a context, so these two are the driver's.
struct Driver {
  int (*get_context)(void**);
  int (*set_context)(void*);
};

template <class Function>
Function entry_point(const char* name) {
  constexpr unsigned kVersion = 12000;
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, kVersion, cudaEnableDefault),
        "reach the driver");
  SAMEBITS_CHECK_AS(kRuntime, address != nullptr, "the CUDA driver lacks ", name);
  return reinterpret_cast<Function>(address);
}

const Driver& driver() {
  static const Driver functions = {entry_point<int (*)(void**)>("cuCtxGetCurrent"),
                                   entry_point<int (*)(void*)>("cuCtxSetCurrent")};
  return functions;
}

}  // namespace

std::vector<std::string> device_names() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) {
    cudaGetLastError();
    return {};
  }
  std::vector<std::string> names;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describe the device");
    names.emplace_back(properties.name);
  }
  return names;
}

DeviceGuard::DeviceGuard(int index) {
  const int current = current_device().index;
  driver().get_context(&previous_);
  if (previous_ != nullptr && current == index) return;
  check(cudaSetDevice(index), "select the operands' device");
  has_switched_ = true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver.
DeviceGuard::~DeviceGuard() {
  if (has_switched_) driver().set_context(previous_);
}

std::shared_ptr<void> allocate(size_t bytes, int index, Stream stream) {
  const DeviceGuard guard(index);
  void* data = nullptr;
  const cudaError_t status = cudaMallocAsync(&data, bytes, static_cast<cudaStream_t>(stream));
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    return nullptr;
  }
  check(status, "allocate");
  return {data, [index, stream](void* memory) {
            try {
              const DeviceGuard owner(index);  // The default stream is the current device's.
              cudaFreeAsync(memory, static_cast<cudaStream_t>(stream));
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the device is gone, with it.
            }
          }};
}

bool is_capturing(const Context& context) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream_of(context), &capture), "query the stream");
  return capture != cudaStreamCaptureStatusNone;
}

void run(Context& context, const TransferJob& job) {
  SAMEBITS_CHECK_AS(kRuntime, !is_capturing(context),
                    "this call passes data between the host and the GPU, so a CUDA graph cannot "
                    "capture it");
  check(cudaMemcpyAsync(job.to, job.from, job.bytes,
                        job.to_host ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice,
                        stream_of(context)),
        "copy between the host and the device");
  if (job.to_host) check(cudaStreamSynchronize(stream_of(context)), "finish the stream's work");
}

void run(Context& context, const ZeroJob& job) {
  check(cudaMemsetAsync(job.data, 0, job.bytes, stream_of(context)), "clear memory");
}

}  // namespace samebits::cuda
