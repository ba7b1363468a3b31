// Stands in for this folder in a build without CUDA.
#include "samebits/core/error.h"
#include "samebits/kernels/cuda_device.h"

namespace samebits::cuda {
namespace {

[[noreturn]] void refuse() {
  internal::fail(ErrorKind::kRuntime, "this build of samebits has no CUDA support");
}

}  // namespace

std::vector<std::string> device_names() { return {}; }

DeviceGuard::DeviceGuard(int /*index*/) { refuse(); }

DeviceGuard::~DeviceGuard() = default;

std::shared_ptr<void> allocate(size_t /*bytes*/, int /*index*/, Stream /*stream*/) { refuse(); }

}  // namespace samebits::cuda
