#include "samebits/kernels/scan.h"

#include "samebits/cpu/parallel.h"

namespace samebits::cpu {

void run(Context& context, const ScanJob& job) {
  constexpr int64_t kElementsPerTask = 16384;
  constexpr int kWidth = 64;
  const int64_t tiles = ceil_div(job.inner, kWidth);
  const int64_t each = job.size * smaller(job.inner, kWidth);
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_items(context, job.outer * tiles, each, kElementsPerTask, 1, [&](Range mine) {
      for (int64_t i = mine.begin; i < mine.end; ++i) {
        job.inner == 1 ? job.run<T, 1>(i, 0) : job.run<T, kWidth>(i / tiles, i % tiles * kWidth);
      }
    });
  });
}

}  // namespace samebits::cpu
