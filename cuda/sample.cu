// Each point of a grid has a thread, which goes through the channels. For the input's gradient it
// lists its terms, which a scatter then adds.
#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/sample.h"
#include "samebits/kernels/scatter.h"

namespace samebits::cuda {
namespace {

struct Sampling {
  SampleJob job;
  int64_t* pixels = nullptr;  // (images, points, corners), with -1 for one beyond the image.
  void* terms = nullptr;      // (images, channels, points, corners).
};

template <class T, int kDims, int kTaps>
__global__ __launch_bounds__(kThreads, 1) void sample(const __grid_constant__ Sampling all) {
  const SampleJob& job = all.job;
  const int64_t point = global_thread();
  if (point >= job.images * job.points) return;
  const int64_t image = point / job.points;
  Stencil<T, kDims, kTaps> stencil;
  // Calls use(plane, at) for each channel, where `at` is the point's place in `out` and `grad`.
  const auto each_channel = [&](const int64_t* strides, int sloped, const auto& use) {
    T pixels[kDims][kTaps];
    T weights[kDims][kTaps];
    SAMEBITS_UNROLL for (int dim = 0; dim < kDims; ++dim) {
      const T grid = static_cast<const T*>(job.grid)[point * kDims + kDims - 1 - dim];
      job.axis<T>(dim).template for_each_tap<kTaps>(grid, dim == sloped,
                                                    [&](int k, T at, T weight) {
                                                      pixels[dim][k] = at;
                                                      weights[dim][k] = weight;
                                                    });
    }
    stencil.join(
        strides, [&](int dim, int k) { return pixels[dim][k]; },
        [&](int dim, int k) { return weights[dim][k]; });
    const T* const input = static_cast<const T*>(job.input) + image * job.image_stride;
    const int64_t start = point + image * (job.channels - 1) * job.points;
    SAMEBITS_KEEP_LOOP for (int64_t channel = 0; channel < job.channels; ++channel) {
      use(input + channel * job.channel_stride, start + channel * job.points);
    }
  };
  const T* const grad = static_cast<const T*>(job.grad);
  if (job.out != nullptr) {
    each_channel(job.strides, -1, [&](const T* plane, int64_t at) {
      static_cast<T*>(job.out)[at] = stencil.read(plane);
    });
  }
  SAMEBITS_KEEP_LOOP for (int dim = 0; job.grad_grid != nullptr && dim < kDims; ++dim) {
    numerics::RunningDot<T> dot;
    if constexpr (kTaps > 1) {
      each_channel(job.strides, dim,
                   [&](const T* plane, int64_t at) { dot.add(grad[at], stencil.read(plane)); });
    }
    static_cast<T*>(job.grad_grid)[point * kDims + kDims - 1 - dim] =
        numerics::canonical(dot.result());
  }
  if (all.terms == nullptr) return;
  constexpr int kCorners = Stencil<T, kDims, kTaps>::kCorners;
  each_channel(job.steps, -1, [&](const T* /*plane*/, int64_t at) {
    SAMEBITS_UNROLL for (int k = 0; k < kCorners; ++k) {
      static_cast<T*>(all.terms)[at * kCorners + k] = grad[at] * stencil.weights[k];
    }
  });
  SAMEBITS_UNROLL for (int k = 0; k < kCorners; ++k) {
    all.pixels[point * kCorners + k] = stencil.is_outside(k) ? -1 : stencil.offsets[k];
  }
}

}  // namespace

void run(Context& context, const SampleJob& job) {
  const Device device = current_device();
  Scratch scratch(context, device);
  const int64_t listed = job.points * job.corners();
  Sampling all = {job};
  if (job.grad_input != nullptr) {
    all.pixels = scratch.take<int64_t>(job.images * listed);
    all.terms = scratch.take(job.images * job.channels * listed, size_of(job.dtype));
  }
  visit_stencil(job, [&]<class T, int kDims, int kTaps>() {
    launch(context, sample<T, kDims, kTaps>, threads_for(job.images * job.points), all);
  });
  if (job.grad_input == nullptr) return;
  const Dims shape = {job.images, job.channels, listed};
  ScatterJob scatter(
      {job.dtype, ScatterRule::kSum, /*include_self=*/false},
      TensorView(all.pixels, DType::kInt64, shape, {listed, 0, 1}, device),
      TensorView(all.terms, job.dtype, shape, device),
      TensorView(job.grad_input, job.dtype, {job.images, job.channels, job.pixels}, device),
      /*dim=*/2, /*span=*/1);
  scatter.fills = true;
  run(context, scatter);
}

}  // namespace samebits::cuda
