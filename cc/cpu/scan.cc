#include "samebits/kernels/scan.h"

#include "samebits/cpu/parallel.h"

namespace samebits::cpu {

void run(Context& context, const ScanJob& job) {
  constexpr int64_t kElementsPerTask = 16384;
  constexpr int kColumns = 64;
  constexpr int kRows = 8;  // Each step waits for the one before, so several rows take turns.
  const int64_t tiles = ceil_div(job.inner, kColumns);
  const int64_t each = job.size * smaller(job.inner, kColumns);
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_items(context, job.outer * tiles, each, kElementsPerTask, 1, [&](Range mine) {
      const ScanJob local = job;  // Which the compiler knows that the stores cannot change.
      int64_t i = mine.begin;
      for (; job.inner == 1 && job.only_last && i + kRows <= mine.end; i += kRows)
        local.run<T, kRows>(i, kRows, job.size);
      for (; job.inner == 1 && i < mine.end; ++i) local.run<T, 1>(i, 1, 0);
      for (; i < mine.end; ++i) {
        const int64_t column = i % tiles * kColumns;
        local.run<T, kColumns>(i / tiles * job.inner + column,
                               smaller(kColumns, job.inner - column), 1);
      }
    });
  });
}

}  // namespace samebits::cpu
