// Where memory comes from.
#pragma once

#include <cstddef>
#include <memory>

#include "samebits/core/device.h"
#include "samebits/core/export.h"

namespace samebits {

inline constexpr size_t kAlignment = 64;

// Implement this to supply the memory of results and of scratch space.
class SAMEBITS_API Allocator {
 public:
  virtual ~Allocator();

  // At least `bytes` (never zero) on `device`, aligned to kAlignment. To fail, throw or return
  // null. CUDA memory may be released while work on `stream` still uses it, so reuse must be
  // ordered after that work, as it is with cudaFreeAsync and with PyTorch's allocator.
  virtual std::shared_ptr<void> allocate(size_t bytes, Device device, Stream stream) = 0;
};

// The library's own CPU allocation, or null. Large blocks ask for huge pages, which makes first
// touch several times cheaper.
SAMEBITS_API std::shared_ptr<void> allocate_on_cpu(size_t bytes);

}  // namespace samebits
