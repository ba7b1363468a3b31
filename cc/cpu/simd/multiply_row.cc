// A single row uses each element of b once, so its speed is that of reading b. These loops read it
// in the order that it lies in memory, and copy nothing.
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::kLeaf;

// Carries the chains in `leaf` on through some rows of b.
template <int Rows, class T>
SAMEBITS_INLINE void add_rows(const T* a, const T* b, int64_t stride, int64_t columns, T* leaf) {
  using V = Vec<T>;
  V factors[Rows];
  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) factors[r] = V(a[r]);
  for (int64_t j = 0; j < columns; j += V::kSize) {
    V sum = V::load(leaf + j);
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
      sum = fma(factors[r], V::load(b + r * stride + j), sum);
    }
    sum.store(leaf + j);
  }
}

template <class T>
void by_rows(const RowProduct<T> p) {
  using V = Vec<T>;
  constexpr int kRows = 4;
  constexpr int64_t kColumns = 16384 / sizeof(T);
  alignas(64) T leaf[kColumns];
  for (int64_t first = 0; first < p.columns; first += kColumns) {
    const int64_t columns = smaller(kColumns, p.columns - first);
    T* const c = p.c + first;
    for (int64_t j = 0; j < columns; j += V::kSize) V(0).store(c + j);
    for (int64_t k = 0; k < p.depth;) {
      for (int64_t j = 0; j < columns; j += V::kSize) V(0).store(leaf + j);
      const int64_t end = smaller(k + kLeaf, p.depth);
      for (; k + kRows <= end; k += kRows) {
        add_rows<kRows>(p.a + k, p.b.at(k, first), p.b.row_stride, columns, leaf);
      }
      for (; k < end; ++k) add_rows<1>(p.a + k, p.b.at(k, first), 0, columns, leaf);
      for (int64_t j = 0; j < columns; j += V::kSize) {
        (V::load(c + j) + V::load(leaf + j)).store(c + j);
      }
    }
  }
}

// Each lane follows a column, and two registers of them hide the latency of the chains.
template <class T>
void by_columns(const RowProduct<T> p) {
  using V = Vec<T>;
  constexpr int64_t kL = kLanes<T>;
  constexpr int kStep = kTransposed<T>;
  const int64_t stride = p.b.column_stride;
  for (int64_t j = 0; j < p.columns; j += 2 * kL) {
    const T* const b = p.b.at(0, j);
    // The next columns, which are asked for at the pace at which these are read.
    const T* ahead = b + 2 * kL * stride;
    V groups[2] = {V(0), V(0)};
    for (int64_t k = 0; k < p.depth;) {
      V leaves[2] = {V(0), V(0)};
      const int64_t end = smaller(k + kLeaf, p.depth);
      for (; k + kStep <= end; k += kStep) {
        SAMEBITS_UNROLL for (int v = 0; v < 2; ++v) {
          const auto turned = load_transposed(b + v * kL * stride + k, stride);
          SAMEBITS_UNROLL for (int i = 0; i < kStep; ++i) {
            leaves[v].raw[0] = V::R::fma(V::R::set(p.a[k + i]), turned.raw[i], leaves[v].raw[0]);
          }
        }
        SAMEBITS_UNROLL for (int i = 0; i < 2 * kL * kStep; i += 64 / sizeof(T)) {
          __builtin_prefetch(ahead + i);
        }
        ahead += 2 * kL * kStep;
      }
      for (; k < end; ++k) {
        T row[2 * kL];
        for (int l = 0; l < 2 * kL; ++l) row[l] = b[l * stride + k];
        for (int v = 0; v < 2; ++v) leaves[v] = fma(V(p.a[k]), V::load(row + v * kL), leaves[v]);
      }
      for (int v = 0; v < 2; ++v) groups[v] = groups[v] + leaves[v];
    }
    for (int v = 0; v < 2; ++v) groups[v].store(p.c + j + v * kL);
  }
}

}  // namespace

template <class T>
void multiply(const RowProduct<T>& product) {
  using V = Vec<T>;
  product.b.column_stride == 1 ? by_rows(product) : by_columns(product);
  for (int64_t j = 0; j < product.columns; j += V::kSize) {
    const V sum = V::load(product.c + j);
    numerics::canonical(product.bias != nullptr ? sum + V::load(product.bias + j) : sum)
        .store(product.c + j);
  }
}

template void multiply(const RowProduct<float>&);
template void multiply(const RowProduct<double>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
