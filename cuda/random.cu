#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/random.h"
#include "samebits/numerics/random.h"

namespace samebits::cuda {
namespace {

// The scalars arrive in the kernel's own precision.
template <class T>
struct Draw {
  RandomJob job;
  T scalars[RandomJob::kMaxScalars];
  bool aligned;
};

// A thread for each block of Philox, which is one pack of elements.
template <class Formula, class T>
__global__ __launch_bounds__(kThreads) void draw_packs(const __grid_constant__ Draw<T> draw) {
  const RandomJob& job = draw.job;
  const int64_t first = global_thread() * kPack<T>;
  const int64_t left = job.count - first;
  if (left <= 0) return;
  const bool whole = draw.aligned && left >= kPack<T>;
  Pack<T> pack = {};
  if constexpr (Formula::kInputs > 1) {
    const T* const from = static_cast<const T*>(job.input) + first;
    pack = whole ? Pack<T>::load(from) : Pack<T>::load_some(from, left);
  }
  uint64_t pairs[2];
  numerics::philox_block(job.seed, job.stream, job.first / kPack<T> + global_thread(), pairs);
  SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
    constexpr int kWidth = 8 * sizeof(T);
    const auto bits = static_cast<numerics::Bits<T>>(pairs[j * kWidth / 64] >> j * kWidth % 64);
    T arguments[Formula::kInputs + Formula::kScalars] = {numerics::unit_uniform<T>(bits),
                                                         pack.values[j]};
    SAMEBITS_UNROLL for (int i = 0; i < Formula::kScalars; ++i) {
      arguments[Formula::kInputs + i] = draw.scalars[i];
    }
    pack.values[j] = numerics::evaluate<Formula>(arguments);
  }
  T* const to = static_cast<T*>(job.out) + first;
  whole ? pack.store(to) : pack.store_some(to, left);
}

}  // namespace

void run(Context& context, const RandomJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    Draw<T> draw{job, {}, is_pack_aligned(job.input) && is_pack_aligned(job.out)};
    for (int i = 0; i < RandomJob::kMaxScalars; ++i)
      draw.scalars[i] = static_cast<T>(job.scalars[i]);
    numerics::RandomFormulas::visit(job.formula, [&]<class Formula>(Formula) {
      launch(context, draw_packs<Formula, T>, threads_for(ceil_div(job.count, kPack<T>)), draw);
    });
  });
}

}  // namespace samebits::cuda
