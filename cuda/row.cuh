// The walker of numerics/rows.h. A short row has a warp to itself, and a long one a whole block, so
// that few rows are open at once and their later passes find them in a cache. An element stays with
// one thread throughout.
#pragma once

#include "samebits/cuda/bundle.cuh"
#include "samebits/cuda/warp.cuh"

namespace samebits::cuda {

inline constexpr int kLongestForWarp = 1024;

// The blocks that a multiprocessor should hold at once.
template <class T>
inline constexpr int kRowBlocks = sizeof(T) == 4 ? 3 : 2;

template <class T>
Launch threads_for_rows(int64_t rows, int64_t size) {
  if (size <= kLongestForWarp) return threads_for(rows * kWarpSize);
  return {.blocks = rows, .shared_bytes = numerics::kSumBlock * sizeof(T)};
}

// The row of the calling thread in such a launch.
__device__ __forceinline__ int64_t own_row(int64_t size) {
  return size > kLongestForWarp ? blockIdx.x : global_thread() / kWarpSize;
}

// Consecutive elements of one lane, as the `at` of a formula. Those past the end read as zero.
template <class T>
struct Elements {
  static constexpr int kSize = 2 * kPack<T>;
  using V = Bundle<T, kSize>;

  __device__ __forceinline__ bool has(int j) const { return j * kWarpSize < left; }
  __device__ __forceinline__ V load(const T* row) const {
    const T* const from = row + position * stride;
    V x;
    SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
      x.values[j] = has(j) ? from[j * kWarpSize * stride] : T{0};
    }
    return x;
  }
  __device__ __forceinline__ void store(V x, T* row) const {
    T* const to = row + position * stride;
    SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
      if (has(j)) to[j * kWarpSize * stride] = x[j];
    }
  }
  __device__ __forceinline__ V operator()(T number) const { return V(number); }

  int64_t position;
  int64_t stride;
  int left;
};

template <class T>
class Row {
 public:
  // `longest` is the size that the launch was made for.
  __device__ __forceinline__ Row(int64_t longest, int64_t size, int64_t index = 0,
                                 int64_t offset = 0, int64_t stride = 1)
      : index(index),
        size(size),
        offset(offset),
        stride_(stride),
        has_block_(longest > kLongestForWarp) {}

  // The warps of a block leave their terms in shared memory, where the first one adds them.
  template <class Term>
  __device__ __forceinline__ T sum(const Term& term) const {
    using numerics::kSumBlock;
    using numerics::Sum;
    T of_blocks = 0;  // This thread's lane of the blocks' sums, and of the sums of 4096 of those.
    T of_groups = 0;
    for (int64_t block = 0;; ++block) {
      const int count = numerics::block_size(size, block * kSumBlock);
      T lane = 0;
      each_of(block * kSumBlock, count, [&](const At& at, int i) {
        const auto terms = term(at);
        SAMEBITS_UNROLL for (int j = 0; j < At::kSize; ++j) {
          const T kept = at.has(j) ? terms[j] : T{0};
          if (has_block_) shared()[i + j * kWarpSize] = kept;
          lane = lane + kept;
        }
      });
      if (!has_block_) return fold_warp<Sum>(lane);

      const bool is_last = (block + 1) * kSumBlock >= size;
      __syncthreads();
      if (warp_in_block() == 0) {
        lane = 0;
        _Pragma("unroll 2") for (int i = lane_in_warp(); i < count; i += kStretch) {
          SAMEBITS_UNROLL for (int j = 0; j < kStretch; j += kWarpSize) lane =
              lane + shared()[i + j];
        }
        lane = fold_warp<Sum>(lane);
        of_blocks = of_blocks + (block % kWarpSize == lane_in_warp() ? lane : T{0});
        if (is_last || (block + 1) % kSumBlock == 0) {
          const T group = fold_warp<Sum>(of_blocks);
          of_groups = of_groups + (block / kSumBlock % kWarpSize == lane_in_warp() ? group : T{0});
          of_blocks = 0;
        }
      }
      if (is_last) return among_warps<Sum>(of_groups);
      __syncthreads();
    }
  }

  template <class Term>
  __device__ __forceinline__ T largest(const Term& term) const {
    using numerics::Largest;
    T top = Largest::kStart;
    each([&](const At& at) {
      const auto terms = term(at);
      SAMEBITS_UNROLL for (int j = 0; j < At::kSize; ++j) {
        top = Largest::join(top, at.has(j) ? terms[j] : T{Largest::kStart});
      }
    });
    return has_block_ ? among_warps<Largest>(top) : fold_warp<Largest>(top);
  }

  template <class Body>
  __device__ __forceinline__ void each(const Body& body) const {
    SAMEBITS_ROLLED for (int64_t first = 0; first < size; first += numerics::kSumBlock) {
      each_of(first, numerics::block_size(size, first), [&](const At& at, int) { body(at); });
    }
  }

  template <class Body>
  __device__ __forceinline__ void only(int64_t element, const Body& body) const {
    if (element % step() / kStretch * kStretch + element % kWarpSize == start()) body();
  }

  int64_t index;
  int64_t size;
  int64_t offset;

 private:
  using At = Elements<T>;
  static constexpr int kStretch = At::kSize * kWarpSize;  // What a warp takes at a time.

  __device__ __forceinline__ static T* shared() {
    extern __shared__ Pack<char, 16> memory[];
    return reinterpret_cast<T*>(memory);
  }
  __device__ __forceinline__ int start() const {
    return (has_block_ ? warp_in_block() * kStretch : 0) + lane_in_warp();
  }
  __device__ __forceinline__ int step() const {
    return has_block_ ? kWarpsPerBlock * kStretch : kStretch;
  }

  // Calls body(at, where it starts among them) for this thread's share of `count` elements.
  template <class Body>
  __device__ __forceinline__ void each_of(int64_t first, int count, const Body& body) const {
    SAMEBITS_ROLLED for (int i = start(); i < count; i += step()) {
      body(At{first + i, stride_, count - i}, i);
    }
  }

  // Folds each warp's lanes, and then the warps. In a sum, all but the first warp hold zeros.
  template <class Reduction>
  __device__ __forceinline__ T among_warps(T value) const {
    __shared__ T of_warps[kWarpsPerBlock];
    value = fold_warp<Reduction>(value);
    if (lane_in_warp() == 0) of_warps[warp_in_block()] = value;
    __syncthreads();
    T all[kWarpsPerBlock];
    SAMEBITS_UNROLL for (int i = 0; i < kWarpsPerBlock; ++i) all[i] = of_warps[i];
    __syncthreads();
    return numerics::fold<Reduction, kWarpsPerBlock>(all);
  }

  int64_t stride_;
  bool has_block_;
};

}  // namespace samebits::cuda
