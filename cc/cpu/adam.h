// The commonest step of an optimizer in one loop, which is two to five times as fast as its map
// program. The GPU runs that program, so the parity test holds the two to the same bits.
#pragma once

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/adam.h"
#include "samebits/kernels/job.h"

namespace samebits::cpu {

inline void run(const Context& context, const PlainAdam& step, DType dtype, int64_t count) {
  constexpr int64_t kElementsPerTask = 8192;
  visit_floating(dtype, [&]<class T>(T) {
    parallel_ranges(context, count, kElementsPerTask, [&](Range range) {
      SAMEBITS_FOR_ISA(context.isa(), take_adam_step<T>(step, range));
    });
  });
}

}  // namespace samebits::cpu
