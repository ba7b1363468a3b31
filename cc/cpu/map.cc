#include "samebits/kernels/map.h"

#include <algorithm>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/strided.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;
constexpr int64_t kChunk = 1024;  // Strided inputs are gathered this many at a time.

template <class T>
void map_range(Isa isa, const MapJob& job, Range range) {
  T scalars[MapJob::kMaxScalars];
  for (int i = 0; i < MapJob::kMaxScalars; ++i) scalars[i] = static_cast<T>(job.scalars[i]);
  int64_t chunk = range.size();
  alignas(kAlignment) T buffers[MapJob::kMaxInputs][kChunk];
  for (int i = 0; i < job.input_count; ++i) {
    const bool is_number = job.inputs[i].data == nullptr;
    if (is_number || !job.inputs[i].layout.is_contiguous()) chunk = kChunk;
    if (is_number) {
      std::fill_n(buffers[i], smaller(kChunk, range.size()), static_cast<T>(job.numbers[i]));
    }
  }

  for (int64_t begin = range.begin; begin < range.end; begin += chunk) {
    const Range part = {begin, smaller(range.end, begin + chunk)};
    const T* inputs[MapJob::kMaxInputs] = {};
    for (int i = 0; i < job.input_count; ++i) {
      const Layout& layout = job.inputs[i].layout;
      // One repeated value fills its buffer once.
      const bool filled = job.inputs[i].data == nullptr ||
                          (begin > range.begin && layout.rank == 1 && layout.strides[0] == 0);
      inputs[i] = filled ? buffers[i]
                         : static_cast<const T*>(read(job.inputs[i], sizeof(T), part, buffers[i]));
    }
    T* const out = static_cast<T*>(job.out) + begin;
    SAMEBITS_FOR_ISA(isa, map(job.formula, inputs, scalars, out, part.size()));
  }
}

}  // namespace

void run(Context& context, const MapJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_ranges(context, job.count, kElementsPerTask,
                    [&](Range range) { map_range<T>(context.isa(), job, range); });
  });
}

}  // namespace samebits::cpu
