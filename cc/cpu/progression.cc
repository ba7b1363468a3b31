#include "samebits/kernels/progression.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/progression.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 32768;

template <class Job>
void fill_all(const Context& context, const Job& job) {
  parallel_ranges(context, job.count, kElementsPerTask,
                  [&](Range range) { SAMEBITS_FOR_ISA(context.isa(), fill(job, range)); });
}

}  // namespace

void run(Context& context, const CountJob& job) { fill_all(context, job); }
void run(Context& context, const LinesJob& job) { fill_all(context, job); }

}  // namespace samebits::cpu
