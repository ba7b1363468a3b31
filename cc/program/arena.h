// The memory of one run at a time.
//
// Each result takes the lowest range of one block that is free, and gives it back after its last
// use. The same shapes give the same ranges, so a run is its own plan: a range that lies beyond the
// block gets memory of its own, and the block then grows to hold all that the run needed. On a GPU
// there is no block, since the stream's allocator reuses memory and knows when that is safe.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "samebits/core/context.h"
#include "samebits/ops/internal/tensor_allocator.h"

namespace samebits::program {

class Arena final : public TensorAllocator {
 public:
  // Stands in for a context's allocator while it lasts.
  class Loan {
   public:
    // Unless it starts a run, earlier lasting results still count toward the limit.
    Loan(Arena& arena, Context& context, bool starts_run = true);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() { context_.set_allocator(before_); }

   private:
    Context& context_;
    Allocator* before_;
  };

  // A run that needs more bytes than `limit` at once is refused.
  explicit Arena(int64_t limit) : limit_(limit) {}

  // Whether the next results outlive the run, and so take the context's own memory.
  void set_lasting(bool lasting) { lasting_ = lasting; }

  // Once the others have been given back, after a run that has succeeded.
  void grow();

  static bool owns(const Tensor& tensor);

  Tensor empty(const Dims& shape, const Dims& strides, DType dtype, Device device) override;
  std::shared_ptr<void> allocate(size_t bytes, Device device, Stream stream) override;

 private:
  struct Span {
    int64_t begin;
    int64_t end;
  };
  struct Release;

  void check_limit(size_t bytes, int64_t beside) const;
  void give_back(Span span);

  int64_t limit_;
  Context outside_;  // Has the allocator and the stream of the context that is being served.
  bool lasting_ = false;
  int64_t lasting_bytes_ = 0;
  int64_t needed_ = 0;  // The highest end of a range on the CPU.
  int64_t capacity_ = 0;
  std::shared_ptr<void> block_;
  int64_t taken_ = 0;       // The number of ranges.
  std::vector<Span> gaps_;  // In order. The last has no end.
};

}  // namespace samebits::program
