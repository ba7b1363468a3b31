#include "samebits/kernels/memory.h"

#include <cstring>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/strided.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kBytesPerTask = int64_t{128} << 10;

}  // namespace

void run(Context& context, const CopyJob& job) {
  const int64_t size = size_of(job.from.dtype);
  const Strided from = {job.from.data, Layout(job.from.shape, job.from.strides)};
  const Layout to(job.to.shape, job.to.strides);
  parallel_ranges(context, job.from.numel(), kBytesPerTask / size, [&](Range range) {
    if (to.is_contiguous()) {
      return gather(from, size, range, static_cast<char*>(job.to.data) + range.begin * size);
    }
    constexpr int64_t kBufferBytes = 8192;
    char buffer[kBufferBytes];
    for (int64_t begin = range.begin; begin < range.end; begin += kBufferBytes / size) {
      const Range part = {begin, smaller(range.end, begin + kBufferBytes / size)};
      scatter(read(from, size, part, buffer), size, part, job.to.data, to);
    }
  });
}

void run(Context& /*context*/, const TransferJob& job) { std::memcpy(job.to, job.from, job.bytes); }

void run(Context& context, const ZeroJob& job) {
  parallel_ranges(context, static_cast<int64_t>(job.bytes), kBytesPerTask, [&](Range range) {
    std::memset(static_cast<char*>(job.data) + range.begin, 0, range.size());
  });
}

}  // namespace samebits::cpu
