// Kernels that test the emulator: right ones that it must run, and wrong ones that it must reject.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdint>

namespace samebits::samples {

inline constexpr int kThreads = 64;

// Integer and float work that the host's compiler and nvcc each translate in their own way.
template <typename Signed, typename Unsigned, typename Float>
__host__ __device__ uint64_t mix_as(uint64_t x, uint64_t y) {
  const auto a = static_cast<Signed>(x);
  const auto b = static_cast<Signed>(y >> (y & 63) | 2) & ~1;
  const auto u = static_cast<Unsigned>(x);
  const auto v = static_cast<Unsigned>(b);
  const int shift = static_cast<int>(y % (sizeof(Signed) * 8));
  const Float f = static_cast<Float>(a) / static_cast<Float>(v);
  const Float g = std::fma(f, f, std::sqrt(static_cast<Float>(u))) - std::abs(f);
  const uint64_t terms[] = {
      static_cast<uint64_t>(a / b),
      static_cast<uint64_t>(a % b),
      static_cast<uint64_t>(a / 7),
      static_cast<uint64_t>(a >> shift),
      static_cast<uint64_t>(a < b ? a : b),
      static_cast<uint64_t>(u / v + u % 11),
      static_cast<uint64_t>(u >> shift & 0x1f0),
      static_cast<uint64_t>(u > v ? u : v),
      static_cast<uint64_t>(static_cast<int64_t>(std::copysign(g < 1e9F ? g : 3, f) * 1024))};
  uint64_t hash = 0;
  for (const uint64_t term : terms) hash = (hash << 7 | hash >> 57) * 31 + term;
  return hash;
}

__host__ __device__ inline uint64_t mix(uint64_t x, uint64_t y) {
  switch (y >> 62) {
    case 0:
      return mix_as<int8_t, uint8_t, float>(x, y);
    case 1:
      return mix_as<int16_t, uint16_t, double>(x, y);
    case 2:
      return mix_as<int32_t, uint32_t, float>(x, y);
    default:
      return mix_as<int64_t, uint64_t, double>(x, y);
  }
}

struct Table {
  int values[100];
};

__global__ void mix_pairs(const uint64_t* x, const uint64_t* y, uint64_t* out);
// out[i] = table.values[i] + table.values[99 - i] + the i % 4th prime.
__global__ void look_up(const __grid_constant__ Table table, int* out);
// Adds all of x to *sum, and counts in *odd_blocks the blocks that hold an odd number.
__global__ void sum(const int* x, int* sum, int* odd_blocks);
// Rotates x by one block in each step, with a grid barrier between steps.
__global__ void rotate(int* x, int steps);
// Reverses 4 * kThreads floats through the last bytes of dynamic shared memory.
__global__ void reverse(float* x, int shared_bytes);
__global__ void set_bytes(uint8_t* x);
__global__ void copy(const int* from, int* to, int64_t stride);
__global__ void multiply_add(float* x);

// Launches `copy` with <<<>>>.
void launch_copy(const int* from, int* to, cudaStream_t stream);

enum class Mistake : int {
  kNoBarrierAfterWrite,
  kNoBarrierAfterRead,
  kNoWarpBarrier,
  kNoGridBarrier,
  kPlainWriteAmongAtomics,
  kGlobalOverrun,
  kGlobalUnderrun,
  kSharedOverrun,
  kMisaligned,
  kUninitialisedShared,
  kStaleRead,
  kDivergentWarps,
  kDivergentLanes,
  kShuffleFromExited,
  kPartialMask,
  kBlockSkipsGridBarrier,
  kDivisionByZero,
};

// For two cooperating blocks of kThreads, and 2 * kThreads zeros.
__global__ void make_mistake(Mistake mistake, int* x);

// From a file compiled with --fmad=true.
__global__ void contracted_multiply_add(float* x);
__global__ void fusable_multiply(float* x);
__global__ void calls_expf(float* x);

}  // namespace samebits::samples
