// Each element of the result has a thread, and neighbouring threads read neighbouring columns.
#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/distances.h"

namespace samebits::cuda {
namespace {

template <class T>
__global__ __launch_bounds__(kThreads, 1) void measure(const __grid_constant__ DistancesJob job) {
  const int64_t row = global_thread() / job.columns;
  const int64_t column = global_thread() % job.columns;
  if (row >= job.batch * job.rows) return;
  job.visit([&](auto kind) { job.compute<decltype(kind)::value, T>(row, Element<T>{column}); });
  if (job.kind == DistancesJob::kSquares) job.take_root<T>(row, column);
}

}  // namespace

void run(Context& context, const DistancesJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, measure<T>, threads_for(job.batch * job.rows * job.columns), job);
  });
}

}  // namespace samebits::cuda
