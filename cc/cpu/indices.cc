#include "samebits/kernels/indices.h"

namespace samebits::cpu {

void run(Context& /*context*/, const IndexJob& job) {
  const IndexJob own = job;  // Which the compiler knows that the stores cannot change.
  bool are_allowed = true;
  for (int64_t i = 0; i < own.count; ++i) are_allowed &= own.resolve(i);
  *job.are_allowed = are_allowed;
}

}  // namespace samebits::cpu
