// A block of elements makes each attempt together, and those that are rejected close ranks for the
// next.
#include "samebits/kernels/iteration.h"

#include <algorithm>
#include <numeric>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/iteration.h"
#include "samebits/numerics/rejection.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 1024;

void run_block(Isa isa, const IterationJob& job, int64_t first, int count) {
  IterationBlock block;
  int64_t pending[IterationBlock::kSize];
  std::iota(pending, pending + count, first);
  const int operands = job.operand_count;
  for (int attempt = 0; count > 0 && attempt < numerics::kMostAttempts; ++attempt) {
    for (int j = 0; j < operands; ++j) {
      for (int i = 0; i < count; ++i)
        block.arguments[j][i] = job.operands[j][pending[i] & job.masks[j]];
    }
    for (int i = 0; job.draws && i < count; ++i) {
      numerics::draw_attempt(job.seed, job.stream, pending[i], attempt,
                             block.arguments[operands][i], block.arguments[operands + 1][i]);
    }
    for (int j = 0; j < operands + (job.draws ? 2 : 0); ++j) {
      double* const row = block.arguments[j];
      std::fill(row + count, row + round_up(count, IterationBlock::kStretch), row[count - 1]);
    }
    SAMEBITS_FOR_ISA(isa, iterate(job.formula, block, count));
    int rejected = 0;
    for (int i = 0; i < count; ++i) {
      job.out[pending[i]] = block.arguments[0][i];
      pending[rejected] = pending[i];
      rejected += block.arguments[0][i] == numerics::kRejected ? 1 : 0;
    }
    count = job.draws ? rejected : 0;
  }
}

}  // namespace

void run(Context& context, const IterationJob& job) {
  parallel_ranges(context, job.count, kElementsPerTask, [&](Range range) {
    for (int64_t first = range.begin; first < range.end; first += IterationBlock::kSize) {
      const auto count = static_cast<int>(smaller(IterationBlock::kSize, range.end - first));
      run_block(context.isa(), job, first, count);
    }
  });
}

}  // namespace samebits::cpu
