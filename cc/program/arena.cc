#include "samebits/program/arena.h"

#include <algorithm>
#include <limits>

#include "samebits/kernels/range.h"
#include "samebits/ops/internal/call.h"

namespace samebits::program {

struct Arena::Release {
  void operator()(void* /*data*/) {
    own.reset();
    arena->give_back(span);
  }

  Arena* arena;
  Span span;
  std::shared_ptr<void> own;  // For a range beyond the block.
};

Arena::Loan::Loan(Arena& arena, Context& context, bool starts_run)
    : context_(context), before_(context.allocator()) {
  arena.gaps_.assign(1, {0, std::numeric_limits<int64_t>::max()});
  if (starts_run) arena.lasting_bytes_ = arena.needed_ = 0;
  arena.outside_.set_allocator(before_);
  arena.outside_.set_stream(context.stream());
  context.set_allocator(&arena);
}

void Arena::grow() {
  if (needed_ <= capacity_) return;
  // Shapes that have grown once, as a cache does, will grow again.
  const int64_t wanted = std::min(limit_, capacity_ > 0 ? needed_ + needed_ / 4 : needed_);
  capacity_ = 0;
  block_.reset();
  block_ = samebits::allocate(outside_, Device::cpu(), wanted, 1);
  capacity_ = wanted;
}

bool Arena::owns(const Tensor& tensor) {
  return std::get_deleter<Release>(tensor.owner()) != nullptr;
}

void Arena::check_limit(size_t bytes, int64_t beside) const {
  SAMEBITS_CHECK_AS(kMemory, std::cmp_less_equal(bytes, limit_ - lasting_bytes_ - beside),
                    "another ", bytes, " bytes would pass the memory limit of ", limit_);
}

Tensor Arena::empty(const Dims& shape, const Dims& strides, DType dtype, Device device) {
  const size_t bytes = byte_count(numel(shape), size_of(dtype));
  check_limit(bytes, lasting_ ? gaps_.back().begin : 0);
  if (lasting_) {
    lasting_bytes_ += static_cast<int64_t>(bytes);
    Call call(outside_, "Model");
    call.set_device(device);
    return call.empty(shape, strides, dtype);
  }
  const int64_t size = round_up(static_cast<int64_t>(bytes), kAlignment);
  gaps_.reserve(2 * (taken_ + 2));  // So that giving a range back cannot fail.
  const auto gap = std::ranges::find_if(gaps_, [&](Span s) { return s.end - s.begin >= size; });
  check_limit(size, gap->begin);
  Release release = {this, {gap->begin, gap->begin + size}, nullptr};
  if (device.is_cuda() || release.span.end > capacity_) {
    release.own = samebits::allocate(outside_, device, static_cast<int64_t>(bytes), 1);
  }
  if (!device.is_cuda()) needed_ = std::max(needed_, release.span.end);
  void* const data =
      release.own ? release.own.get() : static_cast<char*>(block_.get()) + gap->begin;
  gap->begin += size;
  if (gap->begin == gap->end) gaps_.erase(gap);
  ++taken_;
  return {{data, dtype, shape, strides, device}, std::shared_ptr<void>(data, std::move(release))};
}

// For a kernel's scratch memory, which the context keeps.
std::shared_ptr<void> Arena::allocate(size_t bytes, Device device, Stream /*stream*/) {
  check_limit(bytes, gaps_.back().begin);
  return samebits::allocate(outside_, device, static_cast<int64_t>(bytes), 1);
}

void Arena::give_back(Span span) {
  --taken_;
  auto next = std::ranges::lower_bound(gaps_, span.end, {}, &Span::begin);
  if (next != gaps_.begin() && (next - 1)->end == span.begin) {
    span.begin = (next - 1)->begin;
    next = gaps_.erase(next - 1);
  }
  if (next->begin == span.end) {
    next->begin = span.begin;
  } else {
    gaps_.insert(next, span);
  }
}

}  // namespace samebits::program
