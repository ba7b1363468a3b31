// Reading and writing a stretch of a strided tensor, in row-major order.
#pragma once

#include <cstdint>

#include "samebits/kernels/layout.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// Copies the elements at `positions` to contiguous memory. `size` is 1, 2, 4, 8 or 16 bytes.
void gather(const Strided& from, int64_t size, Range positions, void* to);

// The reverse: writes contiguous elements to `positions`.
void scatter(const void* from, int64_t size, Range positions, const Strided& to);

// The elements at `positions`: in place if they are contiguous, or else gathered into `buffer`.
const void* read(const Strided& from, int64_t size, Range positions, void* buffer);

}  // namespace samebits::cpu
