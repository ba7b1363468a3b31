// Whether views share memory.
#pragma once

#include <cstdint>
#include <utility>

#include "samebits/core/tensor.h"

namespace samebits {

// The first address of a view, and the one past its last.
inline std::pair<uintptr_t, uintptr_t> extent(const TensorView& view) {
  auto first = reinterpret_cast<uintptr_t>(view.data);
  uintptr_t last = first + size_of(view.dtype);
  for (int dim = 0; dim < view.rank(); ++dim) {
    const int64_t reach = (view.size(dim) - 1) * view.stride(dim) * size_of(view.dtype);
    (reach < 0 ? first : last) += reach;
  }
  return {first, last};
}

inline bool may_overlap(const TensorView& a, const TensorView& b) {
  return extent(a).first < extent(b).second && extent(b).first < extent(a).second;
}

}  // namespace samebits
