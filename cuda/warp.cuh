// Sums across a warp, whose 32 threads are the 32 lanes of numerics/sum.h.
#pragma once

#include <cstdint>

#include "samebits/cuda/pack.cuh"
#include "samebits/numerics/sum.h"

namespace samebits::cuda {

inline constexpr int kWarpSize = numerics::kSumLanes;
inline constexpr int kWarpsPerBlock = kThreads / kWarpSize;

__device__ __forceinline__ int lane_in_warp() { return static_cast<int>(threadIdx.x) % kWarpSize; }
__device__ __forceinline__ int warp_in_block() { return static_cast<int>(threadIdx.x) / kWarpSize; }

// One element, as the `at` of a formula in numerics/rows.h.
template <class T>
struct Element {
  using V = T;
  __device__ __forceinline__ T load(const T* row) const { return row[position]; }
  __device__ __forceinline__ void store(T value, T* row) const { row[position] = value; }
  __device__ __forceinline__ T operator()(T number) const { return number; }

  int64_t position;
};

// Folds the lanes by halves. Joining commutes, so every lane ends with lane 0's result.
template <class Reduction, class T>
__device__ __forceinline__ T fold_warp(T value) {
  SAMEBITS_UNROLL for (int half = kWarpSize / 2; half > 0; half /= 2) {
    value = Reduction::join(value, __shfl_xor_sync(~0U, value, half));
  }
  return value;
}

// The reduction of one block: term(0) to term(count - 1).
template <class Reduction, class T, class Term>
__device__ __forceinline__ T reduce_in_warp(int count, const Term& term) {
  T value = Reduction::kStart;
  for (int i = lane_in_warp(); i < count; i += kWarpSize) value = Reduction::join(value, term(i));
  return fold_warp<Reduction>(value);
}

}  // namespace samebits::cuda
