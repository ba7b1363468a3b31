#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/map.h"
#include "samebits/numerics/pointwise.h"

namespace samebits::cuda {
namespace {

// The numbers and scalars arrive in the kernel's own precision.
template <class T>
struct Map {
  MapJob job;
  T numbers[MapJob::kMaxInputs];
  T scalars[MapJob::kMaxScalars];
};

// Applies the formula to the inputs that input(i) gives.
template <class Formula, class T, class Input>
__device__ __forceinline__ T evaluate(const Map<T>& map, const Input& input) {
  T arguments[Formula::kInputs + Formula::kScalars];
  SAMEBITS_UNROLL for (int i = 0; i != Formula::kInputs + Formula::kScalars; ++i) {
    arguments[i] = i < Formula::kInputs ? input(i) : map.scalars[i - Formula::kInputs];
  }
  return numerics::evaluate<Formula>(arguments);
}

template <class Formula, class T>
__global__ __launch_bounds__(kThreads) void map_contiguous(const __grid_constant__ Map<T> map) {
  const int64_t first = global_thread() * kPack<T>;
  const int64_t left = map.job.count - first;
  if (left <= 0) return;
  Pack<T> inputs[MapJob::kMaxInputs];
  SAMEBITS_UNROLL for (int i = 0; i != Formula::kInputs; ++i) {
    const T* const data = static_cast<const T*>(map.job.inputs[i].data);
    if (data == nullptr) {
      SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) inputs[i].values[j] = map.numbers[i];
    } else {
      inputs[i] =
          left >= kPack<T> ? Pack<T>::load(data + first) : Pack<T>::load_some(data + first, left);
    }
  }
  Pack<T> out;
  SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
    out.values[j] = evaluate<Formula>(map, [&](int i) { return inputs[i].values[j]; });
  }
  T* const to = static_cast<T*>(map.job.out) + first;
  left >= kPack<T> ? out.store(to) : out.store_some(to, left);
}

// Finding the elements costs more than a branch on the formula, so one kernel serves them all.
template <class T, class Index>
__global__ __launch_bounds__(kThreads) void map_strided(const __grid_constant__ Map<T> map) {
  const auto position = global_thread<Index>();
  if (position >= map.job.count) return;
  T inputs[MapJob::kMaxInputs];
  SAMEBITS_UNROLL for (int i = 0; i < MapJob::kMaxInputs; ++i) {
    const Strided& input = map.job.inputs[i];
    inputs[i] = input.data == nullptr
                    ? map.numbers[i]
                    : static_cast<const T*>(input.data)[input.layout.offset(position)];
  }
  numerics::PointwiseFormulas::visit(map.job.formula, [&]<class Formula>(Formula) {
    static_cast<T*>(map.job.out)[position] =
        evaluate<Formula>(map, [&](int i) { return inputs[i]; });
  });
}

template <class T>
void map(const Context& context, const MapJob& job) {
  Map<T> map{.job = job, .numbers = {}, .scalars = {}};
  for (int i = 0; i < MapJob::kMaxInputs; ++i) map.numbers[i] = static_cast<T>(job.numbers[i]);
  for (int i = 0; i < MapJob::kMaxScalars; ++i) map.scalars[i] = static_cast<T>(job.scalars[i]);
  bool contiguous = is_pack_aligned(job.out);
  bool narrow = Layout({job.count}, {1}).fits_32_bits();
  for (int i = 0; i < job.input_count; ++i) {
    contiguous &= job.inputs[i].layout.is_contiguous() && is_pack_aligned(job.inputs[i].data);
    narrow &= job.inputs[i].layout.fits_32_bits();
  }
  if (!contiguous) {
    return launch(context, narrow ? map_strided<T, int32_t> : map_strided<T, int64_t>,
                  threads_for(job.count), map);
  }
  numerics::PointwiseFormulas::visit(job.formula, [&]<class Formula>(Formula) {
    launch(context, map_contiguous<Formula, T>, threads_for(ceil_div(job.count, kPack<T>)), map);
  });
}

}  // namespace

void run(Context& context, const MapJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) { map<T>(context, job); });
}

}  // namespace samebits::cuda
