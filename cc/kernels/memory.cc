#include "samebits/kernels/memory.h"

#include <algorithm>

#include "samebits/kernels/cuda_device.h"

namespace samebits {
namespace {

constexpr size_t kRetainedBytes = size_t{64} << 20;

}  // namespace

size_t byte_count(int64_t count, int64_t element_size) {
  int64_t bytes = 0;
  SAMEBITS_CHECK_AS(kMemory, !__builtin_mul_overflow(count, element_size, &bytes),
                    "cannot allocate ", count, " elements of ", element_size, " bytes");
  return std::max<int64_t>(bytes, 1);
}

std::shared_ptr<void> allocate(const Context& context, Device device, int64_t count,
                               int64_t element_size) {
  const size_t bytes = byte_count(count, element_size);
  std::shared_ptr<void> memory;
  if (context.allocator() != nullptr) {
    memory = context.allocator()->allocate(bytes, device, context.stream());
  } else if (device.is_cuda()) {
    memory = cuda::allocate(bytes, device.index, context.stream());
  } else {
    memory = allocate_on_cpu(bytes);
  }
  SAMEBITS_CHECK_AS(kMemory, memory != nullptr, "cannot allocate ", bytes, " bytes on ", device);
  return memory;
}

void* Scratch::take(Device device, int64_t count, int64_t element_size) {
  auto& blocks = context_.scratch_;
  if (context_.scratch_in_use_ == blocks.size()) blocks.emplace_back();
  Context::Block& block = blocks[context_.scratch_in_use_];
  const size_t bytes = byte_count(count, element_size);
  if (block.bytes < bytes || block.device != device) {
    block = {};  // First, so that the old and the new block never add up.
    block = {allocate(context_, device, count, element_size), bytes, device};
  }
  ++context_.scratch_in_use_;
  return block.memory.get();
}

Scratch::~Scratch() {
  context_.scratch_in_use_ = first_;
  size_t retained = 0;
  for (size_t i = 0; i < context_.scratch_.size(); ++i) {
    Context::Block& block = context_.scratch_[i];
    // A CUDA block is never kept, as the next call may run on another stream.
    if (i >= first_ && (block.device.is_cuda() || retained + block.bytes > kRetainedBytes)) {
      block = {};
    }
    retained += block.bytes;
  }
}

}  // namespace samebits
