#include "samebits/kernels/rows.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/rows.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

void walk_by_lane(const Context& context, const RowJob& job) {
  using numerics::kSumBlock;
  using numerics::kSumLanes;
  const int64_t rows = job.shape.outer;
  parallel_items(context, kSumLanes, rows / kSumLanes * job.shape.size, kElementsPerTask, 1,
                 [&](Range lanes) {
                   for (int64_t first = 0; first < rows; first += kSumBlock) {
                     for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
                       const Range mine = {first + lane, smaller(rows, first + kSumBlock)};
                       SAMEBITS_FOR_ISA(context.isa(), walk_rows(job, mine, kSumLanes));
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
                 [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), walk_rows(job, rows, 1)); });
}

void run(Context& context, const StepJob& job) {
  parallel_ranges(context, job.count, kElementsPerTask,
                  [&](Range range) { SAMEBITS_FOR_ISA(context.isa(), take_step(job, range)); });
}

}  // namespace samebits::cpu
