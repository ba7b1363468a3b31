#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// Reduces each of `rows` consecutive rows, whose `size` is at most one block.
SAMEBITS_DECLARE_PER_ISA(template <class T> void reduce_rows(int reduction, const T* input,
                                                             int64_t rows, int size, T* out));

// Sums `width` columns over at most one block of rows. `lanes` has room for 32 rows of them.
SAMEBITS_DECLARE_PER_ISA(template <class T> void sum_columns(const T* input, int rows,
                                                             int64_t stride, int64_t width,
                                                             T* lanes, T* out));

}  // namespace samebits::cpu
