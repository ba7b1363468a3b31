#include "samebits/kernels/memory.h"

#include <cstring>

#include "samebits/cpu/parallel.h"
#include "samebits/kernels/move.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kBytesPerTask = int64_t{128} << 10;

}  // namespace

void run(Context& context, const CopyJob& job) { run(context, MoveJob(job.from, job.to)); }

void run(Context& /*context*/, const TransferJob& job) { std::memcpy(job.to, job.from, job.bytes); }

void run(Context& context, const ZeroJob& job) {
  parallel_ranges(context, static_cast<int64_t>(job.bytes), kBytesPerTask, [&](Range range) {
    std::memset(static_cast<char*>(job.data) + range.begin, 0, range.size());
  });
}

}  // namespace samebits::cpu
