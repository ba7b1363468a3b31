#include "samebits/kernels/cast.h"

#include "samebits/cpu/parallel.h"

namespace samebits::cpu {

void run(Context& context, const CastJob& job) {
  constexpr int64_t kElementsPerTask = 32768;
  job.visit([&]<class From, class To>(From, To) {
    parallel_ranges(context, job.count, kElementsPerTask, [&](Range range) {
      const auto* const input = static_cast<const From*>(job.input);
      auto* const out = static_cast<To*>(job.out);
      for (int64_t i = range.begin; i < range.end; ++i) {
        out[i] = numerics::convert<To>(input[i]);
      }
    });
  });
}

}  // namespace samebits::cpu
