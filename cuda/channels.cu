#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/channels.h"
#include "samebits/numerics/channels.h"

namespace samebits::cuda {
namespace {

template <class T>
__device__ __forceinline__ T element_of(const void* data, int64_t offset) {
  return static_cast<const T*>(data)[offset];
}

// A warp for each block of each channel. Neighbouring warps take neighbouring channels, and so
// share the sectors of a channels-last tensor.
template <class T>
__global__ __launch_bounds__(kThreads) void add_channels(
    const __grid_constant__ ChannelSumsJob job) {
  const int64_t terms = job.outer * job.inner;
  const int64_t results = numerics::count_blocks(terms) * job.channels;
  const int64_t result = global_thread() / kWarpSize;
  if (result >= results) return;
  const int64_t channel = result % job.channels;
  const int64_t first = result / job.channels * numerics::kSumBlock;
  const int count =
      job.wanted == nullptr || job.wanted[channel] ? numerics::block_size(terms, first) : 0;
  const T unit = element_of<T>(job.unit, channel);
  const T centre = element_of<T>(job.centre, channel);
  const int64_t samples_on = kWarpSize / job.inner;
  int64_t sample = (first + lane_in_warp()) / job.inner;
  int64_t position = first + lane_in_warp() - sample * job.inner;
  T product = 0;
  const T sum = reduce_in_warp<numerics::Sum, T>(count, [&](int) {
    const int64_t offset = (sample * job.channels + channel) * job.inner + position;
    position += kWarpSize - samples_on * job.inner;
    sample += samples_on + (position >= job.inner ? 1 : 0);
    position -= position >= job.inner ? job.inner : 0;
    const T d = numerics::centred(element_of<T>(job.input, offset), unit, centre);
    const T term = job.grad != nullptr ? element_of<T>(job.grad, offset) : d;
    product = product + term * d;
    return term;
  });
  product = fold_warp<numerics::Sum>(product);
  if (lane_in_warp() != 0) return;
  static_cast<T*>(job.out)[result] = sum;
  static_cast<T*>(job.out)[results + result] = product;
}

template <class T>
__global__ __launch_bounds__(kThreads) void draw_lines(
    const __grid_constant__ ChannelLinesJob job) {
  const int64_t offset = global_thread();
  if (offset >= job.outer * job.channels * job.inner) return;
  const int64_t channel = offset / job.inner % job.channels;
  const auto number = [&](const void* all) { return element_of<T>(all, channel); };
  T y = numerics::line(element_of<T>(job.input, offset), number(job.unit), number(job.centre),
                       number(job.slope), number(job.offset));
  if (job.grad != nullptr) y = (element_of<T>(job.grad, offset) + y) * number(job.factor);
  static_cast<T*>(job.out)[offset] = numerics::canonical(y);
}

}  // namespace

void run(Context& context, const ChannelSumsJob& job) {
  const int64_t warps = numerics::count_blocks(job.outer * job.inner) * job.channels;
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, add_channels<T>, threads_for(warps * kWarpSize), job);
  });
}

void run(Context& context, const ChannelLinesJob& job) {
  const Launch shape = threads_for(job.outer * job.channels * job.inner);
  visit_floating(job.dtype, [&]<class T>(T) { launch(context, draw_lines<T>, shape, job); });
}

}  // namespace samebits::cuda
