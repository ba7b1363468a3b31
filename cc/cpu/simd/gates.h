// A cell's formula along a stretch of one row's units.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

template <class T>
struct ForwardGates {
  int cell;       // In numerics::Cells.
  int64_t count;  // The units of this call.
  int64_t units;  // Those of the layer: the distance between blocks of `saved`.
  const T* zx;    // Each gate is padded to whole registers.
  const T* zh;
  int64_t gate_stride;      // In zx and zh, from one gate to the next.
  int64_t register_stride;  // From one register of a gate to the next.
  T* memory;
  T* h;
  T* saved;              // Or none.
  int64_t saved_stride;  // To the next row, which is fetched ahead.
};

template <class T>
struct BackwardGates {
  int cell;
  int64_t count;
  int64_t units;  // The distance between blocks of `saved` and `d_zh`.
  const T* saved;
  const T* d_output;
  const T* d_next;
  T* d_memory;
  T* d_zh;
  T* d_last_zx;          // If the cell has a split gradient.
  int64_t saved_stride;  // To the next row, which is fetched ahead.
};

SAMEBITS_DECLARE_PER_ISA(template <class T> void apply(const ForwardGates<T>& gates));
SAMEBITS_DECLARE_PER_ISA(template <class T> void apply(const BackwardGates<T>& gates));

}  // namespace samebits::cpu
