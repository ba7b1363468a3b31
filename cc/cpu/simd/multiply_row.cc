// A few rows use each element of b so briefly that the time goes into reading it. These loops read
// it in a few long streams, which the hardware fetches ahead, and copy nothing.
#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/widen.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::kLeaf;

template <class T>
using Panel = Vec<T, panel_registers(kIsa)>;

// Carries the chains in `leaves` on through `Depth` rows of b, from row k.
template <int Rows, int Depth, class S, class T = Wide<S>>
SAMEBITS_INLINE void add_rows(const RowProduct<S>& p, int64_t k, Range columns, T* leaves) {
  using V = Panel<T>;
  T factors[Rows][Depth];
  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
    SAMEBITS_UNROLL for (int i = 0; i < Depth; ++i) factors[r][i] = p.a[(k + i) * Rows + r];
  }
  const S* b = p.b.at(k, columns.begin);
  for (const S* const end = b + columns.size(); b != end; b += V::kSize) {
    V values[Depth];
    SAMEBITS_UNROLL for (int i = 0; i < Depth; ++i) {
      values[i] = widen<panel_registers(kIsa)>(b + i * p.b.row_stride);
      // More rows take fewer columns at a time, in streams too short for the hardware.
      if constexpr (Rows > 1) prefetch<V::kSize>(b + (Depth + i) * p.b.row_stride);
    }
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r, leaves += V::kSize) {
      V sum = V::load(leaves);
      SAMEBITS_UNROLL for (int i = 0; i < Depth; ++i) sum = fma(V(factors[r][i]), values[i], sum);
      sum.store(leaves);
    }
  }
}

// For a b with contiguous rows. The leaves of a stretch of columns stay in a buffer.
template <int Rows, class S, class T = Wide<S>>
[[gnu::noinline]] void by_rows(const RowProduct<S> p) {
  using V = Panel<T>;
  constexpr int kDepth = Rows == 1 ? 16 / panel_registers(kIsa) : 4;
  constexpr int64_t kSums = (Rows == 1 ? 16384 : 32768) / sizeof(T);
  alignas(64) T leaves[kSums];
  const int64_t stretches = ceil_div(p.columns, kSums / Rows / V::kSize * V::kSize);
  for (int64_t stretch = 0; stretch < stretches; ++stretch) {
    const Range columns = piece(p.columns, stretches, stretch, V::kSize);
    for (int64_t j = 0; j < Rows * columns.size(); j += V::kSize) V(0).store(leaves + j);
    int64_t k = 0;
    do {
      const int64_t end = smaller(k + kLeaf, p.depth);
      for (; k + kDepth <= end; k += kDepth) add_rows<Rows, kDepth>(p, k, columns, leaves);
      for (; k < end; ++k) add_rows<Rows, 1>(p, k, columns, leaves);
      T* leaf = leaves;
      for (int64_t j = columns.begin; j < columns.end; j += V::kSize) {
        for (int r = 0; r < Rows; ++r, leaf += V::kSize) {
          T* const c = p.c + r * p.c_stride + j;
          ((end > kLeaf ? V::load(c) : V(0)) + V::load(leaf)).store(c);
          V(0).store(leaf);
        }
      }
    } while (k < p.depth);
  }
}

// The columns `first + l * gap`, one for each lane l of some registers.
template <int Rows, int Registers, class S, class T = Wide<S>>
SAMEBITS_INLINE void multiply_columns(const RowProduct<S>& p, int64_t first, int64_t gap) {
  using V = Vec<T, Registers>;
  constexpr int kStep = kWidenedRows<S>;
  const S* const b = p.b.at(0, first);
  const int64_t stride = gap * p.b.column_stride;
  // Columns that share one set of the L1 cache would push each other's lines out.
  const bool fetches_ahead = kIsa != Isa::kScalar && stride * sizeof(S) % 4096 != 0;
  V groups[Rows];
  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) groups[r] = V(0);
  for (int64_t k = 0; k < p.depth;) {
    V leaves[Rows];
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) leaves[r] = V(0);
    const auto add = [&](V values, int64_t index) __attribute__((always_inline)) {
      SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
        leaves[r] = fma(V(p.a[index * Rows + r]), values, leaves[r]);
      }
    };
    const int64_t end = smaller(k + kLeaf, p.depth);
    for (; k + kStep <= end; k += kStep) {
      if (fetches_ahead) prefetch_quarter<V::kSize>(b + k, stride, k / kStep, 256 / sizeof(S));
      V values[kStep];
      SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
        const auto turned = widen_transposed(b + v * kLanes<T> * stride + k, stride);
        SAMEBITS_UNROLL for (int i = 0; i < kStep; ++i) values[i].raw[v] = turned.raw[i];
      }
      SAMEBITS_UNROLL for (int i = 0; i < kStep; ++i) add(values[i], k + i);
    }
    for (; k < end; ++k) {
      T values[V::kSize];
      for (int l = 0; l < V::kSize; ++l) values[l] = widen_one(b + l * stride + k);
      add(V::load(values), k);
    }
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) groups[r] = groups[r] + leaves[r];
  }
  for (int r = 0; r < Rows; ++r) {
    T sums[V::kSize];
    groups[r].store(sums);
    for (int l = 0; l < V::kSize; ++l) p.c[r * p.c_stride + first + l * gap] = sums[l];
  }
}

// For a b with contiguous columns. Each lane works through a run of neighbouring columns, which is
// one stream. A run of odd length spreads the lanes over the cache's sets, if any length does.
template <int Rows, int Registers, class S, class T = Wide<S>>
[[gnu::noinline]] void by_columns(const RowProduct<S> p) {
  constexpr int64_t kStreams = Vec<T, Registers>::kSize;
  for (int64_t first = 0; first < p.columns;) {
    const int64_t run = ((p.columns - first) / kStreams - 1) | 1;
    for (int64_t j = 0; j < run; ++j) multiply_columns<Rows, Registers>(p, first + j, run);
    first += run * kStreams;
  }
}

// The registers that hold this many streams, within a panel.
template <class T>
constexpr int registers_for(int streams) {
  return static_cast<int>(smaller(ceil_div(streams, kLanes<T>), panel_registers(kIsa)));
}

template <class S, int Rows = numerics::kIsHalf<S> ? kFewHalfRows : kFewRows>
void multiply_rows(const RowProduct<S>& p) {
  using T = Wide<S>;
  if constexpr (Rows > 1) {
    if (p.rows < Rows) return multiply_rows<S, Rows - 1>(p);
  }
  if (p.b.column_stride == 1) return by_rows<Rows>(p);
  // A lone row needs more lanes to hide the latency of its chains. But columns that lie whole pages
  // apart all share one set of the L1 cache, which holds eight lines.
  if constexpr (Rows == 1) {
    if (p.b.column_stride * sizeof(S) % 4096 != 0) return by_columns<1, registers_for<T>(16)>(p);
  }
  by_columns<Rows, registers_for<T>(Rows <= 2 ? 8 : 1)>(p);
}

}  // namespace

template <class S>
void multiply(const RowProduct<S>& product) {
  using T = Wide<S>;
  using V = Vec<T>;
  multiply_rows(product);
  for (int64_t r = 0; r < product.rows; ++r) {
    T* const c = product.c + r * product.c_stride;
    for (int64_t j = 0; j < product.columns; j += V::kSize) {
      const V sum = V::load(c + j);
      numerics::canonical(product.bias != nullptr ? sum + V::load(product.bias + j) : sum)
          .store(c + j);
    }
  }
}

template void multiply(const RowProduct<float>&);
template void multiply(const RowProduct<double>&);
template void multiply(const RowProduct<numerics::Float16>&);
template void multiply(const RowProduct<numerics::BFloat16>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
