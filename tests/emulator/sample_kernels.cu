#include <cooperative_groups.h>

#include "tests/emulator/sample_kernels.h"

namespace samebits::samples {
namespace {

__constant__ int primes[4] = {2, 3, 5, 7};

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ __noinline__ int element(const int* values, int i) { return values[i]; }

}  // namespace

__global__ void mix_pairs(const uint64_t* x, const uint64_t* y, uint64_t* out) {
  const int i = global_index();
  out[i] = mix(x[i], y[i]);
}

__global__ void look_up(const __grid_constant__ Table table, int* out) {
  int reversed[100];
  for (int i = 0; i < 100; ++i) reversed[i] = table.values[99 - i];
  const int i = global_index();
  out[i] = element(table.values, i) + element(reversed, i) + primes[i % 4];
}

__global__ void sum(const int* x, int* sum, int* odd_blocks) {
  int value = x[global_index()];
  const bool odd = __syncthreads_or(__any_sync(~0U, value & 1));
  for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(~0U, value, step);
  if (threadIdx.x % 32 == 0) atomicAdd(sum, value);
  if (threadIdx.x == 0 && odd) atomicAdd(odd_blocks, 1);
}

__global__ void rotate(int* x, int steps) {
  for (int step = 0; step < steps; ++step) {
    const int value = x[(global_index() + blockDim.x) % (gridDim.x * blockDim.x)];
    cooperative_groups::this_grid().sync();
    x[global_index()] = value;
    cooperative_groups::this_grid().sync();
  }
}

__global__ void __launch_bounds__(kThreads) reverse(float* x, int shared_bytes) {
  extern __shared__ float4 shared[];
  float4* tile = shared + shared_bytes / sizeof(float4) - kThreads;
  tile[threadIdx.x] = reinterpret_cast<float4*>(x)[threadIdx.x];
  __syncthreads();
  const float4 v = tile[kThreads - 1 - threadIdx.x];
  reinterpret_cast<float4*>(x)[threadIdx.x] = {v.w, v.z, v.y, v.x};
}

__global__ void set_bytes(uint8_t* x) {
  x[threadIdx.x] = threadIdx.x;
  __syncwarp();
  const uint8_t neighbour = x[threadIdx.x ^ 1];
  __syncwarp();
  x[threadIdx.x] = neighbour;
}

__global__ void copy(const int* from, int* to, int64_t stride) {
  to[global_index()] = from[global_index() * stride];
}

void launch_copy(const int* from, int* to, cudaStream_t stream) {
  copy<<<1, kThreads, 0, stream>>>(from, to, 1);
}

__global__ void multiply_add(float* x) { x[0] = x[0] * x[1] + x[2]; }

__global__ void make_mistake(Mistake mistake, int* x) {
  __shared__ int tile[kThreads];
  const int t = threadIdx.x;
  int& mine = x[global_index()];
  const int zero = mine;
  if (mistake != Mistake::kUninitialisedShared || t > 0) tile[t] = t;
  if (mistake != Mistake::kNoBarrierAfterWrite) __syncthreads();
  const int mirrored = tile[kThreads - 1 - t];
  if (mistake != Mistake::kNoBarrierAfterRead) __syncthreads();
  tile[t] = mirrored;
  switch (mistake) {
    case Mistake::kNoWarpBarrier:
      mine = tile[t ^ 1];
      break;
    case Mistake::kNoGridBarrier:
      mine = 1;
      __syncthreads();
      tile[t] = x[t];
      break;
    case Mistake::kPlainWriteAmongAtomics:
      atomicAdd(x, 1);
      if (t == 0) x[0] = 0;
      break;
    case Mistake::kGlobalOverrun:
      if (global_index() == 2 * kThreads - 1) (&mine)[1] = 0;
      break;
    case Mistake::kGlobalUnderrun:
      if (global_index() == 0) mine = x[zero - 1];
      break;
    case Mistake::kSharedOverrun:
      __syncthreads();
      mine = tile[t + 1];
      break;
    case Mistake::kMisaligned:
      if (t == 1) *reinterpret_cast<int64_t*>(&mine) = 0;
      break;
    case Mistake::kStaleRead:
      mine = 1;
      cooperative_groups::this_grid().sync();
      tile[t] = __ldg(x);
      break;
    case Mistake::kDivergentWarps:
    case Mistake::kDivergentLanes:
      if (t < (mistake == Mistake::kDivergentWarps ? 32 : 1)) __syncthreads();
      mine = 1;
      __syncthreads();
      break;
    case Mistake::kShuffleFromExited:
      if (t % 32 < 16) mine = __shfl_down_sync(~0U, t, 1);
      break;
    case Mistake::kPartialMask:
      if (t < 2) mine = __shfl_xor_sync(3, t, 1);
      break;
    case Mistake::kBlockSkipsGridBarrier:
      if (blockIdx.x == 0) cooperative_groups::this_grid().sync();
      break;
    case Mistake::kDivisionByZero:
      mine = t / zero;
      break;
    default:
      break;
  }
}

}  // namespace samebits::samples
