#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/widen.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

template <class S>
constexpr int kColumns = kLanes<Wide<S>>;

// Where row 0 of the source's register v goes.
template <class S>
SAMEBITS_INLINE Wide<S>* destination(const Packing<S>& p, int64_t v) {
  constexpr uint64_t kRegisters = panel_registers(kIsa);
  const uint64_t target = p.first + v * p.step;
  return p.to.data + target / kRegisters * p.to.panel_stride + target % kRegisters * kColumns<S>;
}

// Any strides, one element at a time.
template <class S>
void pack_register(const Packing<S>& p, int64_t v, int64_t first_row) {
  const int64_t count = smaller(kColumns<S>, p.columns - v * kColumns<S>);
  for (int64_t r = first_row; r < p.rows; ++r) {
    Wide<S>* to = destination(p, v) + r * p.to.row_stride;
    Vec<Wide<S>>(0).store(to);
    for (int64_t l = 0; l < count; ++l) to[l] = widen_one(p.from.at(r, v * kColumns<S> + l));
  }
}

// A few rows at a time, so that the reads are a few steady streams. Copying several registers of a
// row together touches each cache line once.
template <int Registers, class S>
void pack_contiguous_rows(const Packing<S> p, Range registers) {
  constexpr int64_t kRows = 8;
  for (int64_t first = 0; first < p.rows; first += kRows) {
    const int64_t end = smaller(first + kRows, p.rows);
    for (int64_t v = registers.begin; v < registers.end; v += Registers) {
      const S* const from = p.from.data + v * kColumns<S>;
      Wide<S>* to[Registers];
      SAMEBITS_UNROLL for (int i = 0; i < Registers; ++i) to[i] = destination(p, v + i);
      for (int64_t r = first; r < end; ++r) {
        SAMEBITS_UNROLL for (int i = 0; i < Registers; ++i) {
          widen(from + r * p.from.row_stride + i * kColumns<S>).store(to[i] + r * p.to.row_stride);
        }
      }
    }
  }
}

template <class S>
void pack_contiguous_columns(const Packing<S> p, int64_t registers) {
  constexpr int kRows = kWidenedRows<S>;
  const int64_t rows = p.rows / kRows * kRows;
  for (int64_t v = 0; v < registers; ++v) {
    const S* from = p.from.data + v * kColumns<S> * p.from.column_stride;
    Wide<S>* to = destination(p, v);
    for (int64_t r = 0; r < rows; r += kRows) {
      const auto turned = widen_transposed(from + r, p.from.column_stride);
      prefetch_quarter<kColumns<S>>(from + r, p.from.column_stride, r / kRows,
                                    kColumns<S> * p.from.column_stride);
      SAMEBITS_UNROLL for (int i = 0; i < kRows; ++i) {
        Register<Wide<S>>::store(turned.raw[i], to + (r + i) * p.to.row_stride);
      }
    }
    if (rows < p.rows) pack_register(p, v, rows);
  }
}

}  // namespace

template <class S>
void pack(const Packing<S>& packing) {
  int64_t done = packing.columns / kColumns<S>;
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
  for (int64_t v = done; v * kColumns<S> < packing.columns; ++v) pack_register(packing, v, 0);
}

template void pack(const Packing<float>&);
template void pack(const Packing<double>&);
template void pack(const Packing<numerics::Float16>&);
template void pack(const Packing<numerics::BFloat16>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
