#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/cast.h"

namespace samebits::cuda {
namespace {

template <class From, class To>
__global__ __launch_bounds__(kThreads) void cast(const __grid_constant__ CastJob job) {
  const int64_t i = global_thread();
  if (i >= job.count) return;
  static_cast<To*>(job.out)[i] = numerics::convert<To>(static_cast<const From*>(job.input)[i]);
}

}  // namespace

void run(Context& context, const CastJob& job) {
  job.visit([&]<class From, class To>(From, To) {
    launch(context, cast<From, To>, threads_for(job.count), job);
  });
}

}  // namespace samebits::cuda
