// Each element of the result has a thread, and neighbouring threads read neighbouring columns.
#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/bags.h"

namespace samebits::cuda {
namespace {

template <class T>
__global__ __launch_bounds__(kThreads) void join_bags(const __grid_constant__ BagsJob job) {
  const int64_t bag = global_thread() / job.width;
  const int64_t column = global_thread() % job.width;
  if (bag >= job.bags) return;
  if (job.chosen != nullptr) return job.choose<T>(bag, {column, column + 1});
  job.add<T>(bag, Element<T>{column});
}

}  // namespace

void run(Context& context, const BagsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, join_bags<T>, threads_for(job.bags * job.width), job);
  });
}

}  // namespace samebits::cuda
