#include "samebits/cpu/simd/gates.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/cells.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::canonical;

// Registers in step. The portable path spends its time in calls of fma, whatever this is.
constexpr int kInFlight = kIsa == Isa::kScalar ? 1 : 4;

template <class Cell, class T>
[[gnu::flatten]] void apply_cell(const ForwardGates<T> row) {
  constexpr int kGates = Cell::kTraits.gates;
  for_each_stretch<T, kInFlight>(row.count, [&]<class Stretch>(Stretch stretch) {
    using V = typename Stretch::V;
    V zx[kGates];
    V zh[kGates];
    SAMEBITS_UNROLL for (int g = 0; g < kGates; ++g) {
      const int64_t start = stretch.start / kLanes<T> * row.register_stride + g * row.gate_stride;
      zx[g] = V::load(row.zx + start, row.register_stride);
      zh[g] = V::load(row.zh + start, row.register_stride);
    }
    V memory = stretch.load(row.memory);
    V saved[Cell::kTraits.saved];
    stretch.store(canonical(Cell::forward(zx, zh, memory, saved)), row.h);
    stretch.store(canonical(memory), row.memory);
    if (row.saved == nullptr) return;
    SAMEBITS_UNROLL for (int s = 0; s < Cell::kTraits.saved; ++s) {
      stretch.store(canonical(saved[s]), row.saved + s * row.units);
      prefetch<V::kSize>(row.saved + s * row.units + stretch.start + row.saved_stride);
    }
  });
}

template <class Cell, class T>
[[gnu::flatten]] void apply_cell(const BackwardGates<T> row) {
  constexpr int kGates = Cell::kTraits.gates;
  constexpr bool kSplit = Cell::kTraits.split_gradient;
  for_each_stretch<T, 1>(row.count, [&]<class Stretch>(Stretch stretch) {
    using V = typename Stretch::V;
    V saved[Cell::kTraits.saved];
    SAMEBITS_UNROLL for (int s = 0; s < Cell::kTraits.saved; ++s) {
      saved[s] = stretch.load(row.saved + s * row.units);
      prefetch<V::kSize>(row.saved + s * row.units + stretch.start + row.saved_stride);
    }
    V d_memory = stretch.load(row.d_memory);
    V d_zx[kGates];
    V d_zh[kGates];
    Cell::backward(saved, stretch.load(row.d_output), stretch.load(row.d_next), d_memory, d_zx,
                   d_zh);
    stretch.store(canonical(d_memory), row.d_memory);
    SAMEBITS_UNROLL for (int g = 0; g < kGates; ++g) {
      stretch.store(kSplit ? d_zh[g] : d_zx[g], row.d_zh + g * row.units);
      prefetch<V::kSize>(row.d_zh + (g + kGates) * row.units + stretch.start);
    }
    if constexpr (kSplit) stretch.store(d_zx[kGates - 1], row.d_last_zx);
  });
}

}  // namespace

template <class T>
void apply(const ForwardGates<T>& gates) {
  numerics::Cells::visit(gates.cell, [&]<class Cell>(Cell) { apply_cell<Cell>(gates); });
}

template <class T>
void apply(const BackwardGates<T>& gates) {
  numerics::Cells::visit(gates.cell, [&]<class Cell>(Cell) { apply_cell<Cell>(gates); });
}

template void apply(const ForwardGates<float>&);
template void apply(const ForwardGates<double>&);
template void apply(const BackwardGates<float>&);
template void apply(const BackwardGates<double>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
