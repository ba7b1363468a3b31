#include "samebits/cpu/simd/sample.h"

#include "samebits/cpu/parallel.h"
#include "samebits/kernels/memory.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kReadsPerTask = 16384;

// Threads share out the images, and the channels too where there are too few of those.
void spread_all(Context& context, const SampleJob& job) {
  const int64_t lines = job.images * job.channels;
  const int tasks = count_tasks(static_cast<int>(smaller(context.threads(), lines)),
                                static_cast<double>(lines * job.points), kReadsPerTask);
  const int64_t slots = smaller(job.points * job.corners() / numerics::kLeaf, job.pixels);
  const int64_t room = 2 * slots * job.channels * size_of(job.dtype);
  Scratch scratch(context, Device::cpu());
  auto* const terms = scratch.take<PixelTerms>(tasks * job.pixels);
  auto* const sums = scratch.take<char>(tasks * room);
  parallel(context, tasks, [&](int task) {
    const Range mine = piece(lines, tasks, task);
    for (int64_t image = mine.begin / job.channels; image * job.channels < mine.end; ++image) {
      const int64_t first = image * job.channels;
      const Range channels = {larger(mine.begin - first, 0),
                              smaller(mine.end - first, job.channels)};
      SAMEBITS_FOR_ISA(context.isa(),
                       spread(job, image, channels, terms + task * job.pixels, sums + task * room));
    }
  });
}

}  // namespace

void run(Context& context, const SampleJob& job) {
  constexpr int64_t kLocating = 4;  // What finding a point's pixels costs, in channels read.
  if (job.out != nullptr || job.grad_grid != nullptr) {
    parallel_items(context, job.images * job.points, job.channels + kLocating, kReadsPerTask, 64,
                   [&](Range points) { SAMEBITS_FOR_ISA(context.isa(), sample(job, points)); });
  }
  if (job.grad_input != nullptr) spread_all(context, job);
}

}  // namespace samebits::cpu
