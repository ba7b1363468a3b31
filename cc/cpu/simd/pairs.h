// bfloat16 operands for vdpbf16ps, which takes two steps of a leaf in one instruction.
//
// It adds the product of each lane's upper halves and then that of the lower ones, rounding as two
// fused multiply-adds do. So a Pair holds the earlier element in its upper half. But it takes
// subnormal operands and sums for zero, so packing reports what is needed to rule those out.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/tiles.h"

namespace samebits::cpu::avx512 {

// Whether this CPU has the instruction, and it gives the bits of fused multiply-adds on a sample.
bool probe_pairs();

// Both return the least exponent field of the elements that are not zero, or 256 if there is none.
// They pad the last pair and the last register with zeros.

// Pair (i, j) of the panels is elements (2i, j) and (2i + 1, j). One stride of `from` is 1.
int pair_rows(Matrix<const numerics::BFloat16> from, int64_t rows, int64_t columns,
              Panels<Pair> to);

// Pair (i, j) is elements (i, 2j) and (i, 2j + 1). Both matrices have contiguous rows.
int pair_columns(Matrix<const numerics::BFloat16> from, int64_t rows, int64_t columns,
                 Matrix<Pair> to);

}  // namespace samebits::cpu::avx512
