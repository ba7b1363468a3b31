// A block is cut into rectangles that have one stride along each side, and are all padding or none.
#include "samebits/cpu/patches.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/simd/patches.h"

namespace samebits::cpu {
namespace {

using Axis = Patches::Axis;

// Calls function(line, part, done) for the part of `range` in each line of `length`, where `part`
// counts from the line's start and `done` elements of the range come before it.
template <class Function>
void for_each_line(Range range, int64_t length, const Function& function) {
  int64_t line = range.begin / length;
  for (int64_t at = range.begin; at < range.end; at = ++line * length) {
    function(line, Range{at - line * length, smaller(length, range.end - line * length)},
             at - range.begin);
  }
}

// Those of the positions at which the elements from `low` to `high` of a window all exist.
Range inside(const Axis& axis, Range positions, int64_t low, int64_t high) {
  const auto first_from = [&](int64_t element) {
    const int64_t position = axis.step == 1 ? element : ceil_div(larger(element, 0), axis.step);
    return std::clamp(position, positions.begin, positions.end);
  };
  const int64_t begin = first_from(-low);
  return {begin, larger(begin, first_from(axis.size - high))};
}

template <class T>
void copy(Isa isa, Matrix<T> from, Matrix<T> to, int64_t rows, int64_t columns) {
  SAMEBITS_FOR_ISA(isa, copy_block(from.template as<const T>(), to, rows, columns));
}

// Half precision passes through a small dense tile, whose rows run the way that the tensor does.
void move_halves(Isa isa, DType dtype, Matrix<uint16_t> own, Matrix<float> block, int64_t rows,
                 int64_t columns, bool writes) {
  if (columns == 1 || (rows > 1 && std::abs(own.row_stride) < std::abs(own.column_stride))) {
    own = own.transposed();
    block = block.transposed();
    std::swap(rows, columns);
  }
  constexpr int64_t kTile = 2048;
  alignas(kAlignment) uint16_t narrow[kTile];
  alignas(kAlignment) float wide[kTile];
  const int64_t width = smaller(columns, kTile / 32);
  for (int64_t top = 0; top < rows; top += kTile / width) {
    const int64_t m = smaller(rows - top, kTile / width);
    for (int64_t left = 0; left < columns; left += width) {
      const int64_t n = smaller(columns - left, width);
      if (writes) {
        copy<float>(isa, block.from(top, left), {wide, n}, m, n);
        SAMEBITS_FOR_ISA(isa, store_as(dtype, wide, narrow, m * n));
        copy<uint16_t>(isa, {narrow, n}, own.from(top, left), m, n);
      } else {
        copy<uint16_t>(isa, own.from(top, left), {narrow, n}, m, n);
        SAMEBITS_FOR_ISA(isa, load_as(dtype, narrow, wide, m * n));
        copy<float>(isa, {wide, n}, block.from(top, left), m, n);
      }
    }
  }
}

bool is_in_one_run(const Layout& layout, Range range) {
  return range.begin % layout.sizes[0] + range.size() <= layout.sizes[0];
}

}  // namespace

template <class T>
PatchMatrix<T>::PatchMatrix(Isa isa, const Patches& patches, int64_t group)
    : isa_(isa), patches_(patches), origin_(group * patches.group_stride) {
  const Axis& line = patches.axes[Patches::kAxes - 1];
  if (patches.channels == 1) patches_.channel_stride = line.dilation * line.stride;
  taps_.add_outer(larger(patches.channels, 1), patches_.channel_stride);
  for (int i = Patches::kAxes - 1; i >= 0; --i) {
    const Axis& axis = patches.axes[i];
    positions_.add_outer(larger(axis.positions, 1), axis.step * axis.stride);
    taps_.add_outer(larger(axis.offsets, 1), axis.dilation * axis.stride);
    origin_ += axis.start * axis.stride;
    is_padded_ |= axis.lowest() < 0 ||
                  axis.lowest() + axis.reach() + (axis.positions - 1) * axis.step >= axis.size;
  }
}

template <class T>
bool PatchMatrix<T>::prefers_all_taps() const {
  return !is_padded_ && taps_.rank > 1 && tap_stride() != 1 && position_stride() > 2;
}

template <class T>
std::optional<Matrix<T>> PatchMatrix<T>::in_place(Range positions, Range taps) const {
  if (is_padded_ || patches_.dtype != dtype_of<T>() || !is_in_one_run(positions_, positions) ||
      !is_in_one_run(taps_, taps) || (position_stride() != 1 && tap_stride() != 1)) {
    return std::nullopt;
  }
  const int64_t offset = origin_ + positions_.offset(positions.begin) + taps_.offset(taps.begin);
  return Matrix<T>{static_cast<T*>(patches_.data) + offset, position_stride(), tap_stride()};
}

template <class T>
void PatchMatrix<T>::move(int64_t offset, int64_t row_stride, int64_t column_stride,
                          Matrix<T> block, int64_t rows, int64_t columns, bool writes) const {
  if (rows == 0 || columns == 0) return;
  if constexpr (sizeof(T) == 4) {
    if (patches_.dtype != DType::kFloat32) {
      const Matrix<uint16_t> halves = {static_cast<uint16_t*>(patches_.data) + offset, row_stride,
                                       column_stride};
      return move_halves(isa_, patches_.dtype, halves, block, rows, columns, writes);
    }
  }
  const Matrix<T> own = {static_cast<T*>(patches_.data) + offset, row_stride, column_stride};
  copy(isa_, writes ? block : own, writes ? own : block, rows, columns);
}

template <class T>
void PatchMatrix<T>::clear(Matrix<T> to, int64_t rows, int64_t columns) const {
  if (rows > 0) SAMEBITS_FOR_ISA(isa_, copy_block<T>({}, to, rows, columns));
}

template <class T>
void PatchMatrix<T>::exchange(Range positions, Range taps, Matrix<T> block, bool writes) const {
  const int64_t width = taps_.sizes[0];
  const bool by_offsets =
      prefers_all_taps() && taps_.rank == 2 && taps.size() == width * taps_.sizes[1];
  for_each_line(positions, run(), [&](int64_t line, Range rows, int64_t above) {
    const int64_t offset = origin_ + positions_.offset(line * run() + rows.begin);
    if (!by_offsets) {
      return for_each_line(taps, width, [&](int64_t tap_line, Range columns, int64_t left) {
        move(offset + taps_.offset(tap_line * width + columns.begin), position_stride(),
             tap_stride(), block.from(above, left), rows.size(), columns.size(), writes);
      });
    }
    // Each rectangle has all the offsets, by the channels or the positions that the block runs
    // along.
    const bool by_channels = block.column_stride == 1;
    for (int64_t i = 0; i < (by_channels ? rows.size() : width); ++i) {
      const Matrix<T> part = {by_channels ? block.at(above + i, 0) : block.at(above, i),
                              width * block.column_stride, by_channels ? 1 : block.row_stride};
      move(offset + i * (by_channels ? position_stride() : tap_stride()), taps_.strides[1],
           by_channels ? tap_stride() : position_stride(), part, taps_.sizes[1],
           by_channels ? width : rows.size(), writes);
    }
  });
}

template <class T>
void PatchMatrix<T>::write(Range positions, Range taps, Matrix<T> from) const {
  exchange(positions, taps, from, /*writes=*/true);
}

template <class T>
void PatchMatrix<T>::read(Range positions, Range taps, Matrix<T> to) const {
  if (positions.size() == 0 || taps.size() == 0) return;
  if (!is_padded_) return exchange(positions, taps, to, /*writes=*/false);
  const Axis& d = patches_.axes[1];
  const Axis& h = patches_.axes[2];
  const Axis& w = patches_.axes[3];
  const int64_t base = origin_ - d.start * d.stride - h.start * h.stride - w.start * w.stride;
  for_each_line(positions, w.positions, [&](int64_t line, Range rows, int64_t above) {
    const int64_t plane = line / h.positions;
    const int64_t sample = base + plane / d.positions * patches_.axes[0].stride;
    const int64_t top = h.start + line % h.positions * h.step;
    const int64_t front = d.start + plane % d.positions * d.step;
    const int64_t length = w.offsets * patches_.channels;
    for_each_line(taps, length, [&](int64_t tap_line, Range columns, int64_t left) {
      const int64_t y = top + tap_line % h.offsets * h.dilation;
      const int64_t z = front + tap_line / h.offsets * d.dilation;
      const Matrix<T> part = to.from(above, left);
      if (y < 0 || y >= h.size || z < 0 || z >= d.size) {
        return clear(part, rows.size(), columns.size());
      }
      read_line(sample + z * d.stride + y * h.stride, rows, columns, part);
    });
  });
}

// Positions and taps along the last axis alone, in the line of the tensor that starts at `offset`.
template <class T>
void PatchMatrix<T>::read_line(int64_t offset, Range positions, Range taps, Matrix<T> to) const {
  // Few channels would make slivers, so neighbouring offsets go together where their strides allow.
  constexpr int64_t kFewChannels = 32;
  const Axis& axis = patches_.axes[3];
  if (patches_.channels >= kFewChannels || axis.dilation < 1 ||
      taps_.sizes[0] < axis.offsets * patches_.channels) {
    return read_offsets(offset, positions, taps, to);
  }
  const auto take = [&](Range rows, Range columns) {
    move(
        offset + (axis.start + rows.begin * axis.step) * axis.stride + columns.begin * tap_stride(),
        axis.step * axis.stride, tap_stride(),
        to.from(rows.begin - positions.begin, columns.begin - taps.begin), rows.size(),
        columns.size(), false);
  };
  const Range whole = inside(axis, positions, axis.start, axis.start + axis.reach());
  take(whole, taps);
  for (const Range edge : {Range{positions.begin, whole.begin}, Range{whole.end, positions.end}}) {
    clear(to.from(edge.begin - positions.begin, 0), edge.size(), taps.size());
    for (int64_t i = edge.begin; i < edge.end; ++i) {
      const int64_t first = axis.start + i * axis.step;
      const Range offsets =
          inside({.size = axis.size, .step = axis.dilation}, {0, axis.offsets}, first, first);
      const int64_t begin = larger(taps.begin, offsets.begin * patches_.channels);
      take({i, i + 1}, {begin, larger(begin, smaller(taps.end, offsets.end * patches_.channels))});
    }
  }
}

template <class T>
void PatchMatrix<T>::read_offsets(int64_t offset, Range positions, Range taps, Matrix<T> to) const {
  if (positions.size() == 0) return;
  const Axis& axis = patches_.axes[3];
  for_each_line(taps, patches_.channels, [&](int64_t j, Range channels, int64_t left) {
    const int64_t first = axis.start + j * axis.dilation;
    const Range some = inside(axis, positions, first, first);
    clear(to.from(0, left), some.begin - positions.begin, channels.size());
    move(offset + (first + some.begin * axis.step) * axis.stride +
             channels.begin * patches_.channel_stride,
         axis.step * axis.stride, patches_.channel_stride,
         to.from(some.begin - positions.begin, left), some.size(), channels.size(), false);
    clear(to.from(some.end - positions.begin, left), positions.end - some.end, channels.size());
  });
}

template class PatchMatrix<float>;
template class PatchMatrix<double>;

}  // namespace samebits::cpu
