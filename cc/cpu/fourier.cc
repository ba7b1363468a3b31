#include "samebits/cpu/simd/fourier.h"

#include "samebits/cpu/parallel.h"
#include "samebits/kernels/memory.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kEntriesPerTask = 8192;
constexpr double kPointsPerTask = 16384;
constexpr int kLongestAcross = 4096;  // Beyond it, a row for each lane would not fit the L2 cache.

// That of FourierWork. Rows that lie side by side are best taken together, and so are short ones.
int choose_turn(const FourierJob& job, int width) {
  const bool fill_lanes = job.out.are_columns() && job.rows >= width;
  if (width == 1 || (fill_lanes && job.size <= kLongestAcross)) return 0;
  int turn = 0;
  int done = 1;
  while (turn < job.stage_count && done < width) done *= job.radices[turn++];
  return job.size / done >= width ? turn : 0;
}

}  // namespace

void run(Context& context, const RootsJob& job) {
  parallel_ranges(context, job.size(), kEntriesPerTask,
                  [&](Range entries) { SAMEBITS_FOR_ISA(context.isa(), fill(job, entries)); });
}

void run(Context& context, const FourierJob& job) {
  const Isa isa = context.isa();
  const int width = visit_floating(job.dtype, [&]<class T>(T) { return lanes<T>(isa); });
  const int turn = choose_turn(job, width);
  const int64_t together = turn > 0 ? 1 : width;
  // The margin takes a register that is stored at the last point. It also keeps planes whose size
  // is a power of two from meeting in one set of the cache.
  const int64_t plane = round_up((job.size + int64_t{1}) * together, 16) + 64;
  const auto most = static_cast<int>(smaller(context.threads(), ceil_div(job.rows, together)));
  const int tasks = count_tasks(most, static_cast<double>(job.rows) * job.size, kPointsPerTask);
  const int64_t bytes = 4 * plane * size_of(job.dtype);
  Scratch scratch(context, Device::cpu());
  auto* const memory = static_cast<char*>(scratch.take(tasks, bytes));
  parallel(context, tasks, [&](int task) {
    const FourierWork work = {turn, plane, memory + task * bytes};
    SAMEBITS_FOR_ISA(isa, transform(job, work, piece(job.rows, tasks, task, together)));
  });
}

}  // namespace samebits::cpu
