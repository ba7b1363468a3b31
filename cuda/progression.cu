#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/progression.h"

namespace samebits::cuda {
namespace {

template <class T, class Job>
__global__ __launch_bounds__(kThreads) void fill(const __grid_constant__ Job job) {
  const int64_t first = global_thread() * kPack<T>;
  const int64_t left = job.count - first;
  if (left <= 0) return;
  Pack<T> pack;
  SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
    pack.values[j] = job.formula.template at<T>(first + j);
  }
  T* const to = static_cast<T*>(job.out) + first;
  left >= kPack<T>&& is_pack_aligned(to) ? pack.store(to) : pack.store_some(to, left);
}

template <class Job>
void fill_all(const Context& context, const Job& job) {
  job.visit([&]<class T>(T) {
    launch(context, fill<T, Job>, threads_for(ceil_div(job.count, kPack<T>)), job);
  });
}

}  // namespace

void run(Context& context, const CountJob& job) { fill_all(context, job); }
void run(Context& context, const LinesJob& job) { fill_all(context, job); }

}  // namespace samebits::cuda
