#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/reduce.h"

namespace samebits::cuda {
namespace {

using numerics::block_size;
using numerics::count_blocks;
using numerics::kSumBlock;

template <class Reduction, class T>
__device__ __forceinline__ T joined_if(bool counts, T lane, T x) {
  return numerics::select(counts, Reduction::join(lane, Reduction::term(x)), lane);
}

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
    constexpr int kInFlight = 16;
    value = Reduction::kStart;
    SAMEBITS_ROLLED for (int i = lane_in_warp(); i < count; i += kInFlight * kWarpSize) {
      const auto left = static_cast<int>(ceil_div(count - i, kWarpSize));
      const auto loaded = Pack<T, kInFlight>::load_some(input + begin + i, left, kWarpSize);
      SAMEBITS_UNROLL for (int j = 0; j < kInFlight; ++j) {
        value = joined_if<Reduction>(j < left, value, loaded.values[j]);
      }
    }
    value = fold_warp<Reduction>(value);
  } else {
    value = reduce_in_warp<Reduction, T>(
        count, [&](int i) { return Reduction::term(input[layout.offset(begin + i)]); });
  }
  if (lane_in_warp() == 0) static_cast<T*>(job.out)[result] = numerics::stored(value);
}

// A CUDA block for each block of rows of a few columns. Its threads form teams, each as wide as
// those. Team t holds the lanes t, t + kTeams and so on, so it can begin the fold alone.
template <class Reduction, class T, int kColumns>
__global__ __launch_bounds__(kThreads,
                             2) void reduce_columns(const __grid_constant__ ReduceJob job) {
  constexpr int kTeams = kThreads / kColumns;
  constexpr int kHeld = numerics::kSumLanes / kTeams;
  constexpr int kInFlight = kHeld == 1 ? 32 : 8;
  __shared__ T shared[kTeams][kColumns];
  const int team = threadIdx.x / kColumns;
  const int place = threadIdx.x % kColumns;
  const int64_t blocks = count_blocks(job.size);
  const int64_t tiles = ceil_div(job.inner, kColumns);
  const int64_t slab = blockIdx.x / tiles;
  const int64_t column = blockIdx.x % tiles * kColumns + place;
  const int64_t first = slab % blocks * kSumBlock;
  const int count = column < job.inner ? block_size(job.size, first) : 0;
  const T* const input = static_cast<const T*>(job.input.data) +
                         (slab / blocks * job.size + first) * job.inner + column;

  T held[kHeld];
  for (T& each : held) each = Reduction::kStart;
  SAMEBITS_ROLLED for (int row = team; row < count; row += kInFlight * kTeams) {
    const auto left = static_cast<int>(ceil_div(count - row, kTeams));
    const auto loaded =
        Pack<T, kInFlight>::load_some(input + row * job.inner, left, kTeams * job.inner);
    SAMEBITS_UNROLL for (int j = 0; j < kInFlight; ++j) {
      held[j % kHeld] = joined_if<Reduction>(j < left, held[j % kHeld], loaded.values[j]);
    }
  }
  shared[team][place] = numerics::fold<Reduction, kHeld>(held);
  __syncthreads();
  if (team != 0 || column >= job.inner) return;
  T lanes[kTeams];
  SAMEBITS_UNROLL for (int j = 0; j < kTeams; ++j) lanes[j] = shared[j][place];
  static_cast<T*>(job.out)[slab * job.inner + column] =
      numerics::stored(numerics::fold<Reduction, kTeams>(lanes));
}

}  // namespace

void run(Context& context, const ReduceJob& job) {
  const int64_t slabs = job.outer * count_blocks(job.size);
  visit_floating(job.dtype, [&]<class T>(T) {
    numerics::Reductions::visit(job.reduction, [&]<class Reduction>(Reduction) {
      if (job.inner == 1) {
        return launch(context, reduce_rows<Reduction, T>, threads_for(slabs * kWarpSize), job);
      }
      // Narrow blocks are more, and each has more loads in flight.
      constexpr int kNarrow = kThreads / numerics::kSumLanes;
      const int64_t wide = slabs * ceil_div(job.inner, kWarpSize);
      if (wide < 4 * multiprocessors()) {
        return launch(context, reduce_columns<Reduction, T, kNarrow>,
                      {.blocks = slabs * ceil_div(job.inner, kNarrow)}, job);
      }
      launch(context, reduce_columns<Reduction, T, kWarpSize>, {.blocks = wide}, job);
    });
  });
}

}  // namespace samebits::cuda
