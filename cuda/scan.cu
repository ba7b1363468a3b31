#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/scan.h"

namespace samebits::cuda {
namespace {

// The order leaves one thread for each column.
template <class T>
__global__ __launch_bounds__(kThreads) void scan(const __grid_constant__ ScanJob job) {
  const int64_t i = global_thread();
  if (i < job.outer * job.inner) job.run<T, 1>(i, 1, 0);
}

}  // namespace

void run(Context& context, const ScanJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, scan<T>, threads_for(job.outer * job.inner), job);
  });
}

}  // namespace samebits::cuda
