#include "samebits/cpu/simd/patches.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// Writes N adjacent elements, which it reads `Step` apart. A step of 0 stands for zeros.
template <int N, int Step, class T>
SAMEBITS_INLINE void copy_some(const T* from, T* to) {
  if constexpr (N == 1) {
    *to = Step == 0 ? T(0) : *from;
  } else {
#if !defined(SAMEBITS_ISA_SCALAR)
    const hn::FixedTag<T, N> tag;
    if constexpr (Step == 0) {
      hn::StoreU(hn::Zero(tag), tag, to);
    } else if constexpr (Step == 1) {
      hn::StoreU(hn::LoadU(tag, from), tag, to);
    } else {  // The second load ends with the last element, as nothing need lie beyond it.
      const auto upper = hn::DupOdd(hn::LoadU(tag, from + N - 1));
      hn::StoreU(hn::ConcatEven(tag, upper, hn::LoadU(tag, from)), tag, to);
    }
#endif
  }
}

// The last move of a row overlaps the one before, as a masked store is slow on some processors.
template <int Step, class T, int N = kLanes<T>>
void copy_rows(Matrix<const T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  if constexpr (N > 1) {
    if (columns < N) return copy_rows<Step, T, N / 2>(from, to, rows, columns);
  }
  for (int64_t r = 0; r < rows; ++r) {
    const T* const source = from.data + r * from.row_stride;
    T* const target = to.data + r * to.row_stride;
    for (int64_t j = 0; j < columns - N; j += N) {
      copy_some<N, Step>(source + j * Step, target + j);
      asm volatile("");  // Or GCC calls memcpy, which is slow to start.
    }
    copy_some<N, Step>(source + (columns - N) * Step, target + columns - N);
  }
}

// The source's columns are contiguous. The last step in each direction overlaps the one before.
template <bool Dense, class T>
void copy_turned(Matrix<const T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  constexpr int kRows = kTransposed<T>;
  constexpr int64_t kLine = 64 / sizeof(T);
  // Whichever side is spread wider is walked in a few steady streams.
  const int64_t band = to.row_stride > from.column_stride && rows > 2 * kLine ? kLine : rows;
  for (int64_t top = 0; top < rows; top += band) {
    for (int64_t across = 0; across < columns; across += kLanes<T>) {
      const int64_t j = smaller(across, columns - kLanes<T>);
      for (int64_t down = top; down < smaller(top + band, rows); down += kRows) {
        const int64_t r = smaller(down, rows - kRows);
        const T* const source = from.data + j * from.column_stride + r;
        const auto turned = load_transposed(source, from.column_stride);
        SAMEBITS_UNROLL for (int i = 0; i < kRows; ++i) {
          // A cache line lasts four steps, each of which asks for a quarter of those that come
          // later.
          const int64_t ahead = int64_t{2} * kLanes<T> + (down / kRows % 4 * kRows + i) % kLanes<T>;
          prefetch(source, ahead * from.column_stride);
          T* const target = to.at(r + i, j);
          prefetch(target, int64_t{2} * kLanes<T> * to.column_stride);
          T lanes[kLanes<T>];
          Register<T>::store(turned.raw[i], Dense ? target : lanes);
          for (int l = 0; !Dense && l < kLanes<T>; ++l) target[l * to.column_stride] = lanes[l];
        }
      }
    }
  }
}

template <class T>
void copy_along_rows(Matrix<const T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  if (to.column_stride == 1) {
    if (from.data == nullptr) return copy_rows<0, T>({nullptr, 0}, to, rows, columns);
    if (from.column_stride == 1) return copy_rows<1>(from, to, rows, columns);
    if (from.column_stride == 2) return copy_rows<2>(from, to, rows, columns);
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (from.row_stride == 1 && from.data != nullptr && rows >= kTransposed<T> &&
        columns >= kLanes<T>) {
      return (to.column_stride == 1 ? copy_turned<true, T> : copy_turned<false, T>)(from, to, rows,
                                                                                    columns);
    }
  }
  const T zero(0);
  if (from.data == nullptr) from = {&zero, 0, 0};
  for (int64_t r = 0; r < rows; ++r) {
    _Pragma("GCC unroll 4") for (int64_t j = 0; j < columns; ++j) * to.at(r, j) = *from.at(r, j);
  }
}

// Enough chains to hide an FMA's latency, and the taps of a 3 × 3 kernel.
constexpr int kChains = 9;

}  // namespace

template <class T>
void copy_block(Matrix<const T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0) return;
  // The columns are where the target's elements lie closest.
  if (columns == 1 || (rows > 1 && to.row_stride < to.column_stride)) {
    return copy_along_rows(from.transposed(), to.transposed(), columns, rows);
  }
  copy_along_rows(from, to, rows, columns);
}

template <class T>
[[gnu::flatten]] void multiply(const LaneDots<T>& all) {
  const LaneDots<T> dots = all;  // Which no store can change.
  for (int64_t first = 0; first < dots.count; first += kChains) {
    // Chains past the end repeat the last one.
    const auto row = [&](int i) { return smaller(first + i, dots.count - 1); };
    const T* values[kChains];
    SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) values[i] = dots.values + dots.starts[row(i)];
    for_each_stretch<T, 1>(dots.width, [&](auto at) {
      using V = Vec<T>;
      V sums[kChains];
      SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) {
        sums[i] = dots.resume ? at.load(dots.sums.at(row(i), 0)) : V(0);
      }
      V totals[kChains] = {};
      for (int64_t j = 0;;) {
        const bool is_first = j == 0;
        for (const int64_t end = smaller(j + numerics::kLeaf, dots.depth); j < end; ++j) {
          const V factor = at.load(dots.factors.at(j, 0));
          const int64_t step = dots.steps[j];
          SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) {
            sums[i] = fma(factor, at.load(values[i] + step), sums[i]);
          }
        }
        if (!is_first) {
          SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) sums[i] = totals[i] + sums[i];
        }
        if (j == dots.depth) break;
        SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) {
          totals[i] = sums[i];
          sums[i] = V(0);
        }
      }
      if (dots.finish) {
        // Leaves can underflow to -0. Adding +0 to the bias instead of the first gives the same
        // sum.
        const V bias = dots.bias != nullptr ? at.load(dots.bias) + V(0) : V(0);
        SAMEBITS_UNROLL for (V& sum : sums) sum = numerics::canonical(sum + bias);
      }
      SAMEBITS_UNROLL for (int i = 0; i < kChains; ++i) at.store(sums[i], dots.sums.at(row(i), 0));
    });
  }
}

template void copy_block(Matrix<const uint16_t>, Matrix<uint16_t>, int64_t, int64_t);
template void copy_block(Matrix<const float>, Matrix<float>, int64_t, int64_t);
template void copy_block(Matrix<const double>, Matrix<double>, int64_t, int64_t);
template void multiply(const LaneDots<float>&);
template void multiply(const LaneDots<double>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
