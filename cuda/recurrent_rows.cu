#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/recurrent.h"

namespace samebits::cuda {
namespace {

constexpr int kWarp = 32;

// A warp for each row.
template <class T>
__global__ __launch_bounds__(kThreads) void move_rows(const __grid_constant__ RowsJob job) {
  const int64_t index = global_thread() / kWarp;
  if (index >= job.rows.size()) return;
  const int64_t row = job.rows.begin + index;
  const int64_t t = job.schedule.step_of(row);
  T* const vector = job.sequence.at<T>(job.schedule, t, job.schedule.sequence_of(t, row));
  T* const stored = static_cast<T*>(job.matrix) + index * job.matrix_stride;
  for (int64_t j = threadIdx.x % kWarp; j < job.width; j += kWarp) {
    if (job.to_matrix) {
      stored[j] = vector[j * job.sequence.feature_stride];
    } else {
      vector[j] = stored[j];
    }
  }
}

}  // namespace

void run(Context& context, const RowsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, move_rows<T>, threads_for(job.rows.size() * kWarp), job);
  });
}

}  // namespace samebits::cuda
