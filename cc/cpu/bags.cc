#include "samebits/kernels/bags.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/bags.h"

namespace samebits::cpu {

void run(Context& context, const BagsJob& job) {
  constexpr int64_t kTermsPerTask = 32768;
  const int64_t each = (job.starts[job.bags] / job.bags + 1) * job.width;
  parallel_items(context, job.bags, each, kTermsPerTask, 1,
                 [&](Range bags) { SAMEBITS_FOR_ISA(context.isa(), join_bags(job, bags)); });
}

}  // namespace samebits::cpu
