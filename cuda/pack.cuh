// What every kernel uses: its thread's number, and 16-byte accesses.
#pragma once

#include <cstdint>
#include <type_traits>

#include "samebits/cuda/launch.h"
#include "samebits/kernels/range.h"

namespace samebits::cuda {

template <class Index = int64_t>
__device__ __forceinline__ Index global_thread() {
  return static_cast<Index>(blockIdx.x) * kThreads + static_cast<Index>(threadIdx.x);
}

// One thread for each of `count` items.
inline Launch threads_for(int64_t count) { return {.blocks = ceil_div(count, kThreads)}; }

template <class T>
inline constexpr int kPack = 16 / sizeof(T);

// N elements that move in one access.
template <class T, int N = kPack<T>>
struct alignas(N * sizeof(T)) Pack {
  __device__ __forceinline__ static Pack load(const T* from) {
    return *reinterpret_cast<const Pack*>(from);
  }
  __device__ __forceinline__ void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }

  // The first `count` elements, `stride` apart, and then zeros.
  template <class Count>
  __device__ __forceinline__ static Pack load_some(const T* from, Count count, int64_t stride = 1) {
    Pack pack;
    SAMEBITS_UNROLL for (int i = 0; i < N; ++i) pack.values[i] = i < count ? from[i * stride] : T{};
    return pack;
  }
  __device__ __forceinline__ void store_some(T* to, int64_t count) const {
    SAMEBITS_UNROLL for (int i = 0; i < N; ++i) {
      if (i < count) to[i] = values[i];
    }
  }

  // In one access if it can be, to global memory. nvcc would take a plain store apart here.
  __device__ __forceinline__ void store_some(T* to, int count, bool is_aligned) const {
    using Word = std::conditional_t<sizeof(Pack) == 16, uint4,
                                    std::conditional_t<sizeof(Pack) == 8, uint2, unsigned>>;
    if (!is_aligned || count < N) return store_some(to, count);
    __stwb(reinterpret_cast<Word*>(to), __builtin_bit_cast(Word, *this));
  }

  T values[N];
};

__host__ __device__ __forceinline__ bool is_pack_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % 16 == 0;
}

}  // namespace samebits::cuda
