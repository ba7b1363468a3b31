#include "samebits/kernels/distances.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/distances.h"

namespace samebits::cpu {

void run(Context& context, const DistancesJob& job) {
  constexpr int64_t kTermsPerTask = 131072;
  parallel_items(context, job.batch * job.rows, (job.depth + 8) * job.columns, kTermsPerTask, 1,
                 [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), measure_rows(job, rows)); });
}

}  // namespace samebits::cpu
