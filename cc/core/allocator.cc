#include "samebits/core/allocator.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>

// Null unless the process runs under AddressSanitizer, whether or not this file was built for it.
extern "C" [[gnu::weak]] void __asan_init();  // NOLINT(bugprone-reserved-identifier)

namespace samebits {
namespace {

struct Block {
  void* allocation = nullptr;  // What malloc gave.
  void* data = nullptr;
  size_t bytes = 0;
};

// Aligning by hand keeps to malloc's fast path, and lets it reuse a freed block of the same size.
Block fresh_block(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= 2 * kHugePage ? kHugePage : kAlignment;
  size_t space = bytes + alignment;
  void* const allocation = space > bytes ? std::malloc(space) : nullptr;
  if (allocation == nullptr) return {};
  void* data = allocation;
  std::align(alignment, bytes, data, space);
  if (alignment == kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {allocation, data, bytes};
}

// Freed blocks, kept for later results. malloc would hand their pages back to the system, and to
// fault one in again costs more than most operators spend on it.
//
// Nothing ever waits here: a thread that finds the cache in use goes to malloc. So does a child
// that was forked at such a moment.
class BlockCache {
 public:
  static bool keeps(size_t bytes) {
    // AddressSanitizer must see each free, to report a use after it.
    return kSmallest <= bytes && bytes <= kLargest && __asan_init == nullptr;
  }

  // The closest fit, so that repeated work finds its own blocks again. Among equals it is the one
  // freed last, which is likeliest to be in a CPU's cache.
  Block take(size_t bytes) {
    Block found;
    if_idle([&] {
      int best = -1;
      size_t limit = bytes + bytes / 4;
      for (int i = count_ - 1; i >= 0 && limit >= bytes; --i) {
        if (blocks_[i].bytes < bytes || blocks_[i].bytes > limit) continue;
        best = i;
        limit = blocks_[i].bytes - 1;
      }
      if (best >= 0) found = remove(best);
    });
    return found;
  }

  void give(const Block& block) {
    const bool kept = if_idle([&] {
      while (count_ == kMaxBlocks || bytes_ + block.bytes > kMaxBytes) {
        std::free(remove(0).allocation);
      }
      blocks_[count_++] = block;
      bytes_ += block.bytes;
    });
    if (!kept) std::free(block.allocation);
  }

 private:
  // docs/architecture.md states these.
  static constexpr size_t kSmallest = size_t{64} << 10;
  static constexpr size_t kLargest = size_t{64} << 20;
  static constexpr size_t kMaxBytes = size_t{256} << 20;
  static constexpr int kMaxBlocks = 256;

  template <class Work>
  bool if_idle(const Work& work) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    work();
    busy_.store(false, std::memory_order_release);
    return true;
  }

  Block remove(int index) {
    const Block block = blocks_[index];
    std::shift_left(blocks_.begin() + index, blocks_.begin() + count_--, 1);
    bytes_ -= block.bytes;
    return block;
  }

  std::atomic<bool> busy_ = false;
  std::array<Block, kMaxBlocks> blocks_;  // Oldest first.
  int count_ = 0;
  size_t bytes_ = 0;
};

// It has no destructor, since a tensor may outlive every static object.
constinit BlockCache cache;

}  // namespace

Allocator::~Allocator() = default;

std::shared_ptr<void> allocate_on_cpu(size_t bytes) {
  const bool cached = BlockCache::keeps(bytes);
  Block block = cached ? cache.take(bytes) : Block();
  if (block.data == nullptr) block = fresh_block(bytes);
  if (block.data == nullptr) return nullptr;
  if (cached) return {block.data, [block](void*) { cache.give(block); }};
  return {block.data, [allocation = block.allocation](void*) { std::free(allocation); }};
}

}  // namespace samebits
