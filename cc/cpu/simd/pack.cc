#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// Where row 0 of the source's register v goes.
template <class T>
SAMEBITS_INLINE T* destination(const Packing<T>& p, int64_t v) {
  constexpr uint64_t kRegisters = panel_registers(kIsa);
  const uint64_t target = p.first + v * p.step;
  return p.to.data + target / kRegisters * p.to.panel_stride + target % kRegisters * kLanes<T>;
}

// Any strides, one element at a time.
template <class T>
void pack_register(const Packing<T>& p, int64_t v, int64_t first_row) {
  const int64_t count = smaller(kLanes<T>, p.columns - v * kLanes<T>);
  for (int64_t r = first_row; r < p.rows; ++r) {
    T* to = destination(p, v) + r * p.to.row_stride;
    Vec<T>(0).store(to);
    for (int64_t l = 0; l < count; ++l) to[l] = load_one(p.from.at(r, v * kLanes<T> + l));
  }
}

// A few rows at a time, so that the reads are a few steady streams. Copying several registers of a
// row together touches each cache line once.
template <int Registers, class T>
void pack_contiguous_rows(const Packing<T> p, Range registers) {
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < p.rows; first += kRows) {
    const int64_t end = smaller(first + kRows, p.rows);
    for (int64_t v = registers.begin; v < registers.end; v += Registers) {
      const T* const from = p.from.data + v * kLanes<T>;
      T* to[Registers];
      SAMEBITS_UNROLL for (int i = 0; i < Registers; ++i) to[i] = destination(p, v + i);
      for (int64_t r = first; r < end; ++r) {
        SAMEBITS_UNROLL for (int i = 0; i < Registers; ++i) {
          Vec<T>::load(from + r * p.from.row_stride + i * kLanes<T>)
              .store(to[i] + r * p.to.row_stride);
        }
      }
    }
  }
}

template <class T>
void pack_contiguous_columns(const Packing<T> p, int64_t registers) {
  constexpr int kRows = kTransposed<T>;
  const int64_t rows = p.rows / kRows * kRows;
  for (int64_t v = 0; v < registers; ++v) {
    const T* from = p.from.data + v * kLanes<T> * p.from.column_stride;
    T* to = destination(p, v);
    for (int64_t r = 0; r < rows; r += kRows) {
      const auto turned = load_transposed(from + r, p.from.column_stride);
      // A cache line lasts four steps. Each asks for a quarter of the next register's lines.
      constexpr int64_t kQuarter = ceil_div(kLanes<T>, 4);
      const int64_t ahead = kLanes<T> + (r / kRows & 3) * kQuarter;
      SAMEBITS_UNROLL for (int i = 0; i < kQuarter; ++i) {
        prefetch<1>(from + (ahead + i) * p.from.column_stride + r);
      }
      SAMEBITS_UNROLL for (int i = 0; i < kRows; ++i) {
        Register<T>::store(turned.raw[i], to + (r + i) * p.to.row_stride);
      }
    }
    if (rows < p.rows) pack_register(p, v, rows);
  }
}

}  // namespace

template <class T>
void pack(const Packing<T>& packing) {
  int64_t done = packing.columns / kLanes<T>;
  if (packing.from.column_stride == 1) {
    constexpr int kRegisters = panel_registers(kIsa);
    const int64_t in_panels = done - done % kRegisters;
    pack_contiguous_rows<kRegisters>(packing, {0, in_panels});
    if (in_panels < done) pack_contiguous_rows<1>(packing, {in_panels, done});
  } else if (packing.from.row_stride == 1) {
    pack_contiguous_columns(packing, done);
  } else {
    done = 0;
  }
  for (int64_t v = done; v * kLanes<T> < packing.columns; ++v) pack_register(packing, v, 0);
}

template void pack(const Packing<float>&);
template void pack(const Packing<double>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
