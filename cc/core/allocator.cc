#include "samebits/core/allocator.h"

#include <sys/mman.h>

#include <cstdint>
#include <cstdlib>

namespace samebits {

Allocator::~Allocator() = default;

std::shared_ptr<void> allocate_on_cpu(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : kAlignment;
  // Aligning by hand keeps to malloc's fast path, and lets it reuse a freed block of the same size.
  size_t space = bytes + alignment;
  void* const block = space > bytes ? std::malloc(space) : nullptr;
  if (block == nullptr) return nullptr;
  void* data = block;
  std::align(alignment, bytes, data, space);
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {data, [block](void*) { std::free(block); }};
}

}  // namespace samebits
