#include "samebits/kernels/random.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/simd/random.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

template <class T>
void draw_range(Isa isa, const RandomJob& job, Range range) {
  T scalars[RandomJob::kMaxScalars];
  for (int i = 0; i < RandomJob::kMaxScalars; ++i) scalars[i] = static_cast<T>(job.scalars[i]);
  alignas(kAlignment) T uniform[kDrawChunk];
  for (int64_t begin = range.begin; begin < range.end; begin += kDrawChunk) {
    const int64_t count = smaller(kDrawChunk, range.end - begin);
    const T* const inputs[] = {
        uniform, job.input != nullptr ? static_cast<const T*>(job.input) + begin : nullptr};
    T* const out = static_cast<T*>(job.out) + begin;
    SAMEBITS_FOR_ISA(isa, draw(job.seed, job.stream, begin, count, uniform));
    SAMEBITS_FOR_ISA(isa, map_random(job.formula, inputs, scalars, out, count));
  }
}

}  // namespace

void run(Context& context, const RandomJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_ranges(context, job.count, kElementsPerTask,
                    [&](Range range) { draw_range<T>(context.isa(), job, range); });
  });
}

}  // namespace samebits::cpu
