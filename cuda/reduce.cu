#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/reduce.h"

namespace samebits::cuda {
namespace {

using numerics::block_size;
using numerics::count_blocks;
using numerics::kSumBlock;

// A warp for each block of each row.
template <class Reduction, class T>
__global__ __launch_bounds__(kThreads) void reduce_rows(const __grid_constant__ ReduceJob job) {
  const int64_t blocks = count_blocks(job.size);
  const int64_t result = global_thread() / kWarpSize;
  if (result >= job.outer * blocks) return;
  const int64_t first = result % blocks * kSumBlock;
  const int64_t begin = result / blocks * job.size + first;
  const auto* const input = static_cast<const T*>(job.input.data);
  const int count = block_size(job.size, first);
  const Layout& layout = job.input.layout;
  T value;
  if (layout.is_contiguous()) {
    value = reduce_in_warp<Reduction, T>(count,
                                         [&](int i) { return Reduction::term(input[begin + i]); });
  } else {
    value = reduce_in_warp<Reduction, T>(
        count, [&](int i) { return Reduction::term(input[layout.offset(begin + i)]); });
  }
  if (lane_in_warp() == 0) static_cast<T*>(job.out)[result] = numerics::stored(value);
}

// A CUDA block for each block of rows of 32 columns. Warp w holds the lanes w, w + 8, w + 16 and
// w + 24 of each column, so it can take the first two halves of the fold alone.
template <class Reduction, class T>
__global__ __launch_bounds__(kThreads) void reduce_columns(const __grid_constant__ ReduceJob job) {
  constexpr int kHeld = numerics::kSumLanes / kWarpsPerBlock;
  __shared__ T shared[kWarpsPerBlock][kWarpSize];
  const int64_t blocks = count_blocks(job.size);
  const int64_t tiles = ceil_div(job.inner, kWarpSize);
  const int64_t slab = blockIdx.x / tiles;
  const int64_t column = blockIdx.x % tiles * kWarpSize + lane_in_warp();
  const int64_t first = slab % blocks * kSumBlock;
  const int count = column < job.inner ? block_size(job.size, first) : 0;
  const int64_t start = (slab / blocks * job.size + first) * job.inner + column;

  T held[kHeld];
  for (T& each : held) each = Reduction::kStart;
  for (int lap = warp_in_block(); lap < count; lap += numerics::kSumLanes) {
    SAMEBITS_UNROLL for (int j = 0; j < kHeld; ++j) {
      const int row = lap + j * kWarpsPerBlock;
      if (row >= count) continue;
      const T x = static_cast<const T*>(job.input.data)[start + row * job.inner];
      held[j] = Reduction::join(held[j], Reduction::term(x));
    }
  }
  shared[warp_in_block()][lane_in_warp()] = numerics::fold<Reduction, kHeld>(held);
  __syncthreads();
  if (warp_in_block() != 0 || column >= job.inner) return;
  T lanes[kWarpsPerBlock];
  SAMEBITS_UNROLL for (int j = 0; j < kWarpsPerBlock; ++j) lanes[j] = shared[j][lane_in_warp()];
  static_cast<T*>(job.out)[slab * job.inner + column] =
      numerics::stored(numerics::fold<Reduction, kWarpsPerBlock>(lanes));
}

}  // namespace

void run(Context& context, const ReduceJob& job) {
  const int64_t slabs = job.outer * count_blocks(job.size);
  visit_floating(job.dtype, [&]<class T>(T) {
    numerics::Reductions::visit(job.reduction, [&]<class Reduction>(Reduction) {
      if (job.inner > 1) {
        return launch(context, reduce_columns<Reduction, T>,
                      {.blocks = slabs * ceil_div(job.inner, kWarpSize)}, job);
      }
      launch(context, reduce_rows<Reduction, T>, threads_for(slabs * kWarpSize), job);
    });
  });
}

}  // namespace samebits::cuda
