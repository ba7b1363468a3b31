// A block computes a tile of a product. Slices of both operands pass through two shared buffers in
// turn, so that the next slice is fetched while this one is multiplied. Each thread keeps the
// current leaf and group of its outputs in registers.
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

// A thread's place in the square. Shared memory serves a warp's wide reads in half the time if
// threads whose numbers differ in their lowest bit, or in the next, read the same run.
__device__ __forceinline__ int thread_column() {
  return threadIdx.x / 2 % 8 + threadIdx.x / 32 % 2 * 8;
}
__device__ __forceinline__ int thread_row() {
  return threadIdx.x % 2 + threadIdx.x / 16 % 2 * 2 + threadIdx.x / 64 * 4;
}

template <class T, int Rows, int Columns, int Depth>
struct Tile {
  using Element = T;
  using Down = Share<T, Rows>;
  using Across = Share<T, Columns>;
  using Sums = T[Down::kSize][Across::kSize];
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kDepth = Depth;
  static_assert(numerics::kLeaf % Depth == 0);

  // Covers `left` steps of k, which start at a group's edge or lie within one leaf. An operand's
  // fetch(steps left in the group) reads its next slice into registers, with zeros past its edges,
  // and deposit(slice) writes that. store(sums, is first, is last) takes each group, and must add
  // it onto the earlier ones. Its rows and columns are the Shares of thread_row() and
  // thread_column().
  template <class A, class B, class Store>
  __device__ __forceinline__ void multiply(A& a, B& b, int64_t left, const Store& store) {
    using numerics::kLeaf;
    int buffer = 0;
    // The barrier of the previous turn has seen every reader of this buffer finish.
    const auto turn = [&] {
      buffer ^= 1;
      a.deposit(a_slices[buffer]);
      b.deposit(b_slices[buffer]);
      __syncthreads();
    };
    const auto rows_at = [&](int d) {
      return Down(a_slices[buffer] + d * kSliceStride<T, Rows>, thread_row());
    };
    const auto columns_at = [&](int d) {
      return Across(b_slices[buffer] + d * kSliceStride<T, Columns>, thread_column());
    };

    bool first_group = true;
    do {
      const auto depth = static_cast<int>(smaller(left, numerics::kGroup));
      left -= depth;
      Sums group = {};
      Sums leaf = {};
      a.fetch(depth);
      b.fetch(depth);
      turn();
      Down rows = rows_at(0);
      Across columns = columns_at(0);
      for (int k = Depth;; k += Depth) {
        if (k < depth) {
          a.fetch(depth - k);
          b.fetch(depth - k);
        }
        // Each step reads the next one's operands first, which hides their wait and the barrier's.
        SAMEBITS_UNROLL for (int d = 1; d <= Depth; ++d) {
          if (d == Depth) turn();
          const Down next_rows = rows_at(d % Depth);
          const Across next_columns = columns_at(d % Depth);
          each([&](int i, int j) { leaf[i][j] = numerics::fma(rows[i], columns[j], leaf[i][j]); });
          rows = next_rows;
          columns = next_columns;
        }
        if (k % kLeaf != 0 && k < depth) continue;
        each([&](int i, int j) {
          group[i][j] = group[i][j] + leaf[i][j];
          leaf[i][j] = 0;
        });
        if (k >= depth) break;
      }
      store(group, first_group, left == 0);
      first_group = false;
    } while (left > 0);
  }

  alignas(16) T a_slices[2][Depth * kSliceStride<T, Rows>];
  alignas(16) T b_slices[2][Depth * kSliceStride<T, Columns>];

 private:
  template <class Body>
  __device__ __forceinline__ static void each(const Body& body) {
    SAMEBITS_UNROLL for (int i = 0; i < Down::kSize; ++i) {
      SAMEBITS_UNROLL for (int j = 0; j < Across::kSize; ++j) body(i, j);
    }
  }
};

// A dot product from the sums of its leaves or groups, which lie `gap` apart.
template <class T>
__device__ __forceinline__ T sum_of_spans(const T* sums, int64_t gap, int count, int per_group) {
  constexpr int kInFlight = 8;
  T total = 0;
  T group = 0;
  SAMEBITS_ROLLED for (int first = 0; first < count; first += kInFlight) {
    const auto loaded = Pack<T, kInFlight>::load_some(sums + first * gap, count - first, gap);
    SAMEBITS_UNROLL for (int i = 0; i < kInFlight; ++i) {
      const bool opens = ((first + i) & (per_group - 1)) == 0;
      total = opens ? total + group : total;
      group = (opens ? T{0} : group) + loaded.values[i];
    }
  }
  return total + group;
}

}  // namespace samebits::cuda
