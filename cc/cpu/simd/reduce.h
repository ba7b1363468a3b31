#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// Reduces each of `rows` consecutive rows, whose `size` is at most one block.
SAMEBITS_DECLARE_PER_ISA(template <class T> void reduce_rows(int reduction, const T* input,
                                                             int64_t rows, int size, T* out));

// Reduces `width` columns over at most one block of rows. `lanes` has room for 32 rows of them.
SAMEBITS_DECLARE_PER_ISA(template <class T> void reduce_columns(int reduction, const T* input,
                                                                int rows, int64_t stride,
                                                                int64_t width, T* lanes, T* out));

// to[j * length + i] = from[i * stride + j], for a few `lines` whose copy stays in the cache.
SAMEBITS_DECLARE_PER_ISA(template <class T> void turn_lines(const T* from, int64_t stride,
                                                            int64_t length, int64_t lines, T* to));

}  // namespace samebits::cpu
