#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/rows.h"

namespace samebits::cuda {
namespace {

using numerics::kSumBlock;

// The walker of numerics/rows.h. A row of one block has a warp to itself. A longer one has a whole
// CUDA block, whose warps take its blocks in turn. An element stays with one thread throughout.
template <class T>
struct Row : Reducing<Row<T>> {
  __device__ __forceinline__ int warp() const { return size > kSumBlock ? warp_in_block() : 0; }

  template <class Reduction, class Term>
  __device__ __forceinline__ T reduce(const Term& term) const {
    // This thread's lane of the blocks' results, and of the results of 4096 of those.
    T of_blocks = Reduction::kStart;
    T of_groups = Reduction::kStart;
    const int64_t blocks = numerics::count_blocks(size);
    for (int64_t lap = 0; lap < blocks; lap += kWarpsPerBlock) {
      const int64_t first = (lap + warp()) * kSumBlock;
      const T result = reduce_in_warp<Reduction, T>(
          first < size ? numerics::block_size(size, first) : 0,
          [&](int i) { return term(Element<T>{(first + i) * stride}); });
      if (size <= kSumBlock) return result;

      if (lane_in_warp() == 0) shared[warp()] = result;
      __syncthreads();
      const int from = lane_in_warp() - static_cast<int>(lap % kWarpSize);
      if (from >= 0 && from < kWarpsPerBlock) of_blocks = Reduction::join(of_blocks, shared[from]);
      __syncthreads();
      if ((lap + kWarpsPerBlock) % kSumBlock == 0 || lap + kWarpsPerBlock >= blocks) {
        const T group = fold_warp<Reduction>(of_blocks);
        of_blocks = Reduction::kStart;
        if (lane_in_warp() == lap / kSumBlock % kWarpSize) {
          of_groups = Reduction::join(of_groups, group);
        }
      }
    }
    return fold_warp<Reduction>(of_groups);
  }

  template <class Body>
  __device__ __forceinline__ void each(const Body& body) const {
    for (int64_t first = warp() * kSumBlock; first < size; first += kWarpsPerBlock * kSumBlock) {
      const int count = numerics::block_size(size, first);
      for (int i = lane_in_warp(); i < count; i += kWarpSize)
        body(Element<T>{(first + i) * stride});
    }
  }

  template <class Body>
  __device__ __forceinline__ void only(int64_t element, const Body& body) const {
    if (element % kWarpSize == lane_in_warp() && element / kSumBlock % kWarpsPerBlock == warp()) {
      body();
    }
  }

  int64_t index;
  int64_t size;
  int64_t offset;
  int64_t stride;
  T* shared;
};

template <class Formula>
struct Walk {
  Formula formula;
  RowShape shape;
};

// Asking for only one resident block keeps ptxas from spilling to fit in more.
template <class Formula, class T>
__global__ __launch_bounds__(kThreads,
                             1) void walk_rows(const __grid_constant__ Walk<Formula> walk) {
  __shared__ T shared[kWarpsPerBlock];
  const RowShape& shape = walk.shape;
  const int64_t inner = kTakesAnyDim<Formula, T> ? shape.inner : 1;
  const int64_t index = shape.size > kSumBlock ? blockIdx.x : global_thread() / kWarpSize;
  if (index >= shape.outer * inner) return;
  const int64_t column = index % inner;
  walk.formula(
      Row<T>{{}, index, shape.size, (index - column) * shape.size + column, inner, shared});
}

}  // namespace

void run(Context& context, const RowJob& job) {
  const RowShape& shape = job.shape;
  const int64_t threads =
      shape.outer * shape.inner * (shape.size > kSumBlock ? kThreads : kWarpSize);
  job.formula.visit([&]<class Formula, class T>(const Formula& formula, T) {
    launch(context, walk_rows<Formula, T>, threads_for(threads), Walk<Formula>{formula, shape});
  });
}

}  // namespace samebits::cuda
