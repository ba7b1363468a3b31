// Where the elements of a strided tensor lie, in the form that kernels walk.
#pragma once

#include <cstdint>

#include "samebits/core/dims.h"
#include "samebits/numerics/lane.h"

namespace samebits {

// Sizes and strides, innermost first, in as few dims as keep the row-major order: at least one.
struct Layout {
  // Of one element. The later sizes and strides are left unset, which spares a tiny call their
  // time.
  SAMEBITS_INLINE Layout() { sizes[0] = strides[0] = 1; }
  Layout(const Dims& shape, const Dims& all_strides) : Layout() {
    for (int dim = shape.size() - 1; dim >= 0; --dim) add_outer(shape[dim], all_strides[dim]);
  }

  void add_outer(int64_t size, int64_t stride) {
    if (size == 1) return;
    if (sizes[rank - 1] == 1) {
      strides[rank - 1] = stride;
    } else if (stride != sizes[rank - 1] * strides[rank - 1]) {
      sizes[rank] = 1;
      strides[rank++] = stride;
    }
    sizes[rank - 1] *= size;
  }

  SAMEBITS_INLINE bool is_contiguous() const { return rank == 1 && strides[0] == 1; }

  // The offset of the element at a row-major position. Index is int32_t or int64_t.
  template <class Index>
  SAMEBITS_INLINE Index offset(Index position) const {
    Index sum = 0;
    SAMEBITS_ROLLED for (int dim = 0; dim < rank - 1; ++dim) {
      const auto size = static_cast<Index>(sizes[dim]);
      const Index outer = position / size;
      sum += (position - outer * size) * static_cast<Index>(strides[dim]);
      position = outer;
    }
    return sum + position * static_cast<Index>(strides[rank - 1]);
  }

  // Whether every position and offset fits an int32_t, with room for a loop to step past the end.
  bool fits_32_bits() const {
    constexpr int64_t kLimit = int64_t{1} << 30;
    int64_t count = 1;
    int64_t reach = 0;
    for (int dim = 0; dim < rank; ++dim) {
      count *= sizes[dim];
      reach += (sizes[dim] - 1) * (strides[dim] < 0 ? -strides[dim] : strides[dim]);
    }
    return count <= kLimit && reach <= kLimit;
  }

  int rank = 1;
  int64_t sizes[kMaxRank];
  int64_t strides[kMaxRank];
};

// A tensor that a kernel reads in row-major order.
struct Strided {
  const void* data = nullptr;
  Layout layout;
};

}  // namespace samebits
