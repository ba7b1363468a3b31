#include "samebits/cuda/launch.h"
#include "samebits/kernels/cuda_device.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {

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
  if (current == index) return;
  check(cudaSetDevice(index), "select the operands' device");
  previous_ = current;
}

DeviceGuard::~DeviceGuard() {
  if (previous_ >= 0) cudaSetDevice(previous_);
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
            // Without the guard, which can throw. The default stream is the current device's.
            int current = index;
            cudaGetDevice(&current);
            if (current != index) cudaSetDevice(index);
            cudaFreeAsync(memory, static_cast<cudaStream_t>(stream));
            if (current != index) cudaSetDevice(current);
          }};
}

void run(Context& context, const TransferJob& job) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream_of(context), &capture), "query the stream");
  SAMEBITS_CHECK_AS(kRuntime, capture == cudaStreamCaptureStatusNone,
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
