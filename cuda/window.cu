// Each element of a result has a thread, and neighbouring threads write neighbouring elements.
#include <cstring>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/move.h"
#include "samebits/kernels/window.h"

namespace samebits::cuda {
namespace {

// Part of a table, as a kernel's argument. Unlike a copy from the host, a CUDA graph can hold that.
struct Parcel {
  static constexpr int kWords = 1000;

  uint32_t* to;
  int64_t count;
  uint32_t words[kWords];
};

__global__ __launch_bounds__(kThreads) void deliver(const __grid_constant__ Parcel parcel) {
  const int64_t i = global_thread();
  if (i < parcel.count) parcel.to[i] = parcel.words[i];
}

const void* upload(Context& context, Scratch& scratch, const void* table, int64_t bytes) {
  constexpr int64_t kMostParcels = 16;
  const int64_t count = bytes / 4;
  auto* const copy = scratch.take<uint32_t>(count);
  if (count > kMostParcels * Parcel::kWords) {
    run(context, TransferJob{table, copy, static_cast<size_t>(bytes), /*to_host=*/false});
    return copy;
  }
  for (int64_t first = 0; first < count; first += Parcel::kWords) {
    Parcel parcel = {copy + first, smaller(count - first, Parcel::kWords), {}};
    std::memcpy(parcel.words, static_cast<const char*>(table) + 4 * first, 4 * parcel.count);
    launch(context, deliver, threads_for(parcel.count), parcel);
  }
  return copy;
}

// The spans of the axes lie one after another.
void upload_spans(Context& context, Scratch& scratch, Windows& windows) {
  const Span* const first = windows.axes[0].spans;
  const int64_t count = windows.axes[2].spans + windows.axes[2].results - first;
  const auto* copy =
      static_cast<const Span*>(upload(context, scratch, first, count * sizeof(Span)));
  for (WindowAxis& axis : windows.axes) axis.spans = copy + (axis.spans - first);
}

__host__ __device__ __forceinline__ int64_t count_results(const Windows& windows) {
  return windows.outer * windows.results() * windows.inner;
}

// Where a thread's element lies.
struct Place {
  __device__ __forceinline__ explicit Place(const Windows& windows) : inner(windows.inner) {
    const int64_t row = global_thread() / inner;
    const int64_t image = row / windows.results();
    pixel = row - image * windows.results();
    start = image * windows.sources() * inner + (global_thread() - row * inner);
  }

  // That of its source in another pixel.
  __device__ __forceinline__ int64_t source(int64_t other) const { return start + other * inner; }

  int64_t inner;
  int64_t pixel;
  int64_t start;
};

template <class T, WindowRule kRule>
__global__ __launch_bounds__(kThreads,
                             1) void reduce_windows(const __grid_constant__ WindowJob job) {
  if (global_thread() >= count_results(job.windows)) return;
  const Place place(job.windows);
  const Window window = job.windows.of(place.pixel);
  const auto load = [&](int64_t pixel) {
    return static_cast<const T*>(job.input)[place.source(pixel)];
  };
  T& out = static_cast<T*>(job.out)[global_thread()];
  if constexpr (kRule == WindowRule::kCopy) {
    out = load(window.corner(job.windows.axes));
  } else if constexpr (kRule == WindowRule::kMax) {
    const numerics::RunningMax<T> max = job.largest<T>(window, load);
    out = max.value();
    job.pixels[global_thread()] = numerics::place_in(max.place());
  } else {
    out = job.add<kRule, T>(window, load);
  }
}

template <class T>
__global__ __launch_bounds__(kThreads) void add_chosen(const __grid_constant__ ChosenJob job) {
  if (global_thread() >= count_results(job.windows)) return;
  const Place place(job.windows);
  numerics::RunningDot<T> dot;
  job.windows.walk(job.windows.of(place.pixel), [&](int64_t pixel) {
    const int64_t at = place.source(pixel);
    if (job.pixels[at] == place.pixel) dot.add(static_cast<const T*>(job.grad)[at]);
  });
  static_cast<T*>(job.out)[global_thread()] = numerics::canonical(dot.result());
}

using WindowKernel = void (*)(WindowJob);

WindowKernel kernel_for(const WindowJob& job) {
  WindowKernel kernel = nullptr;
  if (job.rule == WindowRule::kCopy) {
    visit_word(size_of(job.dtype),
               [&]<class Word>(Word) { kernel = reduce_windows<Word, WindowRule::kCopy>; });
    return kernel;
  }
  return visit_floating(job.dtype, [&]<class T>(T) -> WindowKernel {
    if (job.rule == WindowRule::kSum) return reduce_windows<T, WindowRule::kSum>;
    if (job.rule == WindowRule::kMean) return reduce_windows<T, WindowRule::kMean>;
    if (job.rule == WindowRule::kNested) return reduce_windows<T, WindowRule::kNested>;
    return job.rule == WindowRule::kMax ? reduce_windows<T, WindowRule::kMax>
                                        : reduce_windows<T, WindowRule::kWeighted>;
  });
}

}  // namespace

void run(Context& context, const WindowJob& job) {
  Scratch scratch(context, current_device());
  WindowJob there = job;
  upload_spans(context, scratch, there.windows);
  if (job.weight_count > 0) {
    there.weights = upload(context, scratch, job.weights, job.weight_count * size_of(job.dtype));
  }
  launch(context, kernel_for(job), threads_for(count_results(job.windows)), there);
}

void run(Context& context, const ChosenJob& job) {
  Scratch scratch(context, current_device());
  ChosenJob there = job;
  upload_spans(context, scratch, there.windows);
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, add_chosen<T>, threads_for(count_results(job.windows)), there);
  });
}

}  // namespace samebits::cuda
