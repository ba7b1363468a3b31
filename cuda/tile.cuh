// A block computes a square tile of a product. Slices of both operands pass through two shared
// buffers in turn, so that the next slice is fetched while this one is multiplied. Each thread
// keeps the current leaf and group of its outputs in registers.
#pragma once

#include "samebits/cuda/pack.cuh"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {

inline constexpr int kSide = 16;  // The threads of a block form a square.
static_assert(kSide * kSide == kThreads);

// A slice lies in shared memory as [depth][Tile]. The gap spreads transposing stores over the
// banks.
template <class T, int Tile>
inline constexpr int kSliceStride = Tile + kPack<T>;

// A thread's share of a tile's side is a few runs, spread out so that a warp reads shared memory
// without conflicts.
template <class T, int Tile>
struct Share {
  static constexpr int kSize = Tile / kSide;
  static constexpr int kRun = kSize < kPack<T> ? kSize : kPack<T>;
  using Run = Pack<T, kRun>;

  __device__ __forceinline__ static int position(int thread, int i) {
    return i / kRun * (kSide * kRun) + thread * kRun + i % kRun;
  }

  __device__ __forceinline__ Share(const T* side, int thread) {
    SAMEBITS_UNROLL for (int i = 0; i < kSize; i += kRun) {
      runs[i / kRun] = Run::load(side + position(thread, i));
    }
  }
  __device__ __forceinline__ T operator[](int i) const { return runs[i / kRun].values[i % kRun]; }

  Run runs[kSize / kRun];
};

// Covers `left` steps of k, which start at a group's edge or lie within one leaf. An operand's
// fetch(steps left in the group) reads its next slice into registers, with zeros past its edges,
// and deposit(slice) writes that. store(sums, is first, is last) takes each group: the rows are the
// Share of threadIdx.x / kSide, and the columns that of threadIdx.x % kSide.
template <class T, int Tile, int Depth, class Operand, class Store>
__device__ __forceinline__ void multiply_tile(Operand& a, Operand& b, int64_t left,
                                              const Store& store) {
  using numerics::kGroup;
  using numerics::kLeaf;
  static_assert(kLeaf % Depth == 0);
  using Mine = Share<T, Tile>;
  constexpr int kSize = Mine::kSize;
  constexpr int kStride = kSliceStride<T, Tile>;
  __shared__ alignas(16) T a_slices[2][Depth * kStride];
  __shared__ alignas(16) T b_slices[2][Depth * kStride];
  const int y = threadIdx.x / kSide;
  const int x = threadIdx.x % kSide;

  bool first_group = true;
  do {
    const auto depth = static_cast<int>(smaller(left, kGroup));
    left -= depth;
    T group[kSize][kSize] = {};
    T leaf[kSize][kSize] = {};
    a.fetch(depth);
    b.fetch(depth);
    for (int k = 0, buffer = 0; k < depth; buffer ^= 1) {
      // The barrier of the previous turn has seen every reader of this buffer finish.
      a.deposit(a_slices[buffer]);
      b.deposit(b_slices[buffer]);
      __syncthreads();
      k += Depth;
      if (k < depth) {
        a.fetch(depth - k);
        b.fetch(depth - k);
      }
      SAMEBITS_UNROLL for (int d = 0; d < Depth; ++d) {
        const Mine rows(a_slices[buffer] + d * kStride, y);
        const Mine columns(b_slices[buffer] + d * kStride, x);
        SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i) {
          SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
            leaf[i][j] = numerics::fma(rows[i], columns[j], leaf[i][j]);
          }
        }
      }
      if (k % kLeaf != 0 && k < depth) continue;
      SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i) {
        SAMEBITS_UNROLL for (int j = 0; j < kSize; ++j) {
          group[i][j] = group[i][j] + leaf[i][j];
          leaf[i][j] = 0;
        }
      }
    }

    store(group, first_group, left == 0);
    first_group = false;
  } while (left > 0);
}

}  // namespace samebits::cuda
