#include "samebits/kernels/random.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/simd/random.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

template <class T>
void draw_range(Isa isa, const RandomJob& job, Range range) {
  constexpr int kRepeats = Argument<T>::kRepeats;
  alignas(kAlignment) T scalars[RandomJob::kMaxScalars][kRepeats];
  // The formula takes u, any input, and then its scalars.
  Argument<T> arguments[2 + RandomJob::kMaxScalars];
  for (int i = 0; i < RandomJob::kMaxScalars; ++i) {
    std::fill_n(scalars[i], kRepeats, static_cast<T>(job.scalars[i]));
    arguments[(job.input != nullptr ? 2 : 1) + i] = {scalars[i], 0};
  }
  alignas(kAlignment) T uniform[kDrawChunk];
  for (int64_t begin = range.begin; begin < range.end; begin += kDrawChunk) {
    const int64_t count = smaller(kDrawChunk, range.end - begin);
    arguments[0] = {uniform, -1};
    if (job.input != nullptr) arguments[1] = {static_cast<const T*>(job.input) + begin, -1};
    T* const out = static_cast<T*>(job.out) + begin;
    SAMEBITS_FOR_ISA(isa, draw(job.seed, job.stream, job.first + begin, count, uniform));
    SAMEBITS_FOR_ISA(isa, map_random(job.formula, arguments, out, count));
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
