// What a call runs with: threads, an instruction set, a CUDA stream and memory.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "samebits/core/allocator.h"
#include "samebits/core/device.h"
#include "samebits/core/executor.h"
#include "samebits/core/export.h"
#include "samebits/core/isa.h"

namespace samebits {

// Every operator takes a Context. No setting of it changes a result. It serves one call at a time,
// so give each calling thread its own, and keep it: it holds on to up to 64 MiB of CPU scratch
// memory, which spares later calls their allocations.
class SAMEBITS_API Context {
 public:
  // Works on the calling thread, and starts `threads - 1` more.
  explicit Context(int threads = 1);

  // Each must outlive its use here. Null brings back the default.
  void set_executor(Executor* executor) { executor_ = executor; }
  void set_allocator(Allocator* allocator) { allocator_ = allocator; }

  // CUDA work is queued on this stream, which must belong to the operands' device.
  void set_stream(Stream stream) { stream_ = stream; }

  // Throws if this CPU lacks `isa`.
  void set_isa(Isa isa);

  // Null when the calling thread works alone.
  Executor* executor() const { return executor_ != nullptr ? executor_ : pool_.get(); }
  Allocator* allocator() const { return allocator_; }
  Stream stream() const { return stream_; }
  Isa isa() const { return isa_; }
  int threads() const { return executor() != nullptr ? executor()->threads() : 1; }

 private:
  friend class Scratch;

  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
    Device device;
  };

  std::unique_ptr<Executor> pool_;
  Executor* executor_ = nullptr;
  Allocator* allocator_ = nullptr;
  Stream stream_ = nullptr;
  Isa isa_;
  std::vector<Block> scratch_;
  size_t scratch_in_use_ = 0;
};

}  // namespace samebits
