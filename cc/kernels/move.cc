#include "samebits/kernels/move.h"

#include <algorithm>
#include <cstdlib>

namespace samebits {

MoveJob::MoveJob(const TensorView& source, const TensorView& target, const Dims& starts)
    : from(static_cast<const char*>(source.data)),
      to(static_cast<char*>(target.data)),
      word(size_of(source.dtype)),
      count(source.numel()) {
  int found = 0;
  for (int dim = source.rank() - 1; dim >= 0; --dim) {
    if (source.size(dim) == 1) continue;
    Axis axis = {source.size(dim), source.stride(dim) * word, target.stride(dim) * word,
                 starts.empty() ? 0 : starts[dim]};
    if (axis.to < 0) {
      from += (axis.size - 1) * axis.from;
      to += (axis.size - 1) * axis.to;
      axis = {axis.size, -axis.from, -axis.to, (axis.size - axis.start) % axis.size};
    }
    axes[found++] = axis;
  }
  if (found == 0) axes[found++] = {1, word, word, 0};
  std::ranges::sort(axes, axes + found, {}, &Axis::to);

  rank = 1;
  for (int i = 1; i < found; ++i) {
    Axis& inner = axes[rank - 1];
    const Axis outer = axes[i];
    if (inner.start == 0 && outer.from == inner.size * inner.from &&
        outer.to == inner.size * inner.to) {
      inner.start = outer.start * inner.size;
      inner.size *= outer.size;
    } else {
      axes[rank++] = outer;
    }
  }
}

int MoveJob::transposed_axis() const {
  const Axis& inner = axes[0];
  if (inner.to != word || inner.size <= 16 || std::abs(inner.from) < 8 * word) return 0;
  for (int i = 1; i < rank && inner.start == 0; ++i) {
    if (std::abs(axes[i].from) == word && axes[i].size >= 8 && axes[i].start == 0) return i;
  }
  return 0;
}

}  // namespace samebits
