#include "samebits/kernels/rows.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/rows.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

// A thread takes neighbouring rows together, as long as their lanes' sums fit its cache.
void walk_by_lane(const Context& context, const RowJob& job) {
  using numerics::kSumLanes;
  constexpr int64_t kElementsTogether = 16384;
  const int64_t rows = job.shape.outer;
  const int64_t together = larger(kElementsTogether / job.shape.size, 1);
  parallel_items(context, kSumLanes, rows / kSumLanes * job.shape.size, kElementsPerTask, 1,
                 [&](Range lanes) {
                   for (int64_t lane = lanes.begin; lane < lanes.end; lane += together) {
                     const int64_t count = smaller(together, lanes.end - lane);
                     for (int64_t row = lane; row < rows; row += kSumLanes) {
                       const Range some = {row, smaller(rows, row + count)};
                       SAMEBITS_FOR_ISA(context.isa(), walk_rows(job, some));
                     }
                   }
                 });
}

}  // namespace

void run(Context& context, const RowJob& job) {
  const RowShape& shape = job.shape;
  if (shape.by_lane) return walk_by_lane(context, job);
  parallel_items(context, shape.outer * shape.inner, shape.size, kElementsPerTask,
                 /*unit=*/shape.inner > 1 ? 32 : 1,
                 [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), walk_rows(job, rows)); });
}

}  // namespace samebits::cpu
