#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/attention.h"

namespace samebits::cpu {

SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void rewrite_rows(const AttentionRowsJob& job, Range rows));

// Computes again, with each skipped element left out, those of some rows that hold a NaN.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void mend_rows(const SkippingProductJob& job, int64_t pair, Range rows));

// The shortest span that holds each j in [0, size) for which kept(j).
template <class Kept>
SAMEBITS_INLINE numerics::Span find_span(int64_t size, const Kept& kept) {
  while (size > 0 && !kept(size - 1)) --size;
  int64_t first = 0;
  while (first < size && !kept(first)) ++first;
  return {first, size - first};
}

}  // namespace samebits::cpu
