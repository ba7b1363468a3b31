#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/teams.h"

namespace samebits::cuda {
namespace {

// The team of numerics/team.h: a block, or as its part a warp. Each warp works out a reduction for
// itself, which takes no shared memory and no barrier.
template <class T, int kMembers>
struct Team {
  __device__ __forceinline__ static void meet() {
    kMembers == kWarpSize ? __syncwarp() : __syncthreads();
  }

  template <class Body>
  __device__ __forceinline__ static void share(int64_t count, int first, int step,
                                               const Body& body) {
    meet();
    SAMEBITS_ROLLED for (int64_t i = first; i < count; i += step) body(i);
    meet();
  }
  template <class Body>
  __device__ __forceinline__ void each_index(int64_t count, const Body& body) const {
    share(count, static_cast<int>(threadIdx.x) % kMembers, kMembers, body);
  }
  template <class Body>
  __device__ __forceinline__ void each(int64_t count, const Body& body) const {
    each_index(count, [&](int64_t i) { body(Element<T>{i}); });
  }
  template <class Body>
  __device__ __forceinline__ void each_row(int64_t count, const Body& body) const {
    share(count, warp_in_block(), kWarpsPerBlock,
          [&](int64_t i) { body(i, Team<T, kWarpSize>{matrix, columns}); });
  }
  template <class Body>
  __device__ __forceinline__ void alone(const Body& body) const {
    meet();
    if (threadIdx.x % kMembers == 0) body();
    meet();
  }

  template <class Reduction, class Term>
  __device__ __forceinline__ T reduce(int64_t count, const Term& term) const {
    using numerics::kSumBlock;
    // This thread's lane of the blocks' results, and of the results of 4096 of those.
    T of_blocks = Reduction::kStart;
    T of_groups = Reduction::kStart;
    const auto join_if = [](bool is_mine, T lane, T value) {
      return Reduction::join(lane, numerics::select(is_mine, value, T{Reduction::kStart}));
    };
    SAMEBITS_ROLLED for (int64_t block = 0;; ++block) {
      const int64_t first = block * kSumBlock;
      const T result = reduce_in_warp<Reduction, T>(
          numerics::block_size(count, first), [&](int i) { return term(Element<T>{first + i}); });
      if (count <= kSumBlock) return result;
      of_blocks = join_if(block % kWarpSize == lane_in_warp(), of_blocks, result);
      const bool is_last = count - first <= kSumBlock;
      const bool ends_group = is_last | (block % kSumBlock == kSumBlock - 1);
      of_groups = join_if(ends_group & (block / kSumBlock % kWarpSize == lane_in_warp()), of_groups,
                          fold_warp<Reduction>(of_blocks));
      of_blocks = numerics::select(ends_group, T{Reduction::kStart}, of_blocks);
      if (is_last) return fold_warp<Reduction>(of_groups);
    }
  }
  template <class Term>
  __device__ __forceinline__ T sum(int64_t count, const Term& term) const {
    return reduce<numerics::Sum>(count, term);
  }
  template <class Term>
  __device__ __forceinline__ T largest(int64_t count, const Term& term) const {
    return reduce<numerics::Greatest>(count, term);
  }

  template <class Test>
  __device__ __forceinline__ int64_t first(int64_t count, const Test& test) const {
    auto least = static_cast<int>(count);
    SAMEBITS_ROLLED for (int i = lane_in_warp(); i < least; i += kWarpSize) {
      least = test(i) ? i : least;
    }
    SAMEBITS_UNROLL for (int half = kWarpSize / 2; half > 0; half /= 2) {
      least = min(least, __shfl_xor_sync(~0U, least, half));
    }
    return least;
  }

  int64_t matrix;
  Range columns;
};

template <class Step>
struct Work {
  Step step;
  Teams teams;
};

// Asking for only one resident block keeps ptxas from spilling to fit in more.
template <class Step, class T>
__global__ __launch_bounds__(kThreads, 1) void run_team(const __grid_constant__ Work<Step> work) {
  work.step(Team<T, kThreads>{work.teams.matrix_of(blockIdx.x), work.teams.columns_of(blockIdx.x)});
}

}  // namespace

void run(Context& context, const TeamJob& job) {
  job.step.visit([&]<class Step, class T>(const Step& step, T) {
    launch(context, run_team<Step, T>, {job.teams.count()}, Work<Step>{step, job.teams});
  });
}

}  // namespace samebits::cuda
