#include "samebits/kernels/teams.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/teams.h"

namespace samebits::cpu {

void run(Context& context, const TeamJob& job) {
  constexpr int64_t kWorkPerTask = 1 << 17;
  constexpr int64_t kWorkOfStarting = 1 << 9;
  const Teams& teams = job.teams;
  const int64_t each = kWorkOfStarting + teams.work * teams.columns_of(0).size();
  parallel_items(context, teams.count(), each, kWorkPerTask, 1,
                 [&](Range some) { SAMEBITS_FOR_ISA(context.isa(), run_teams(job, some)); });
}

}  // namespace samebits::cpu
