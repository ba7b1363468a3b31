#include "samebits/kernels/rows.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/rows.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

}  // namespace

void run(Context& context, const RowJob& job) {
  const RowShape& shape = job.shape;
  parallel_items(context, shape.outer * shape.inner, shape.size, kElementsPerTask,
                 /*unit=*/shape.inner > 1 ? 32 : 1,
                 [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), walk_rows(job, rows)); });
}

void run(Context& context, const StepJob& job) {
  parallel_ranges(context, job.count, kElementsPerTask,
                  [&](Range range) { SAMEBITS_FOR_ISA(context.isa(), take_step(job, range)); });
}

}  // namespace samebits::cpu
