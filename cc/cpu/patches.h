// Moving blocks of a tensor's patches to and from a plain matrix.
#pragma once

#include <cstdint>
#include <optional>

#include "samebits/core/isa.h"
#include "samebits/kernels/convolution.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/matrix.h"

namespace samebits::cpu {

// One group's patches. Each block has a row for each of its positions, and a column for each tap.
template <class T>
class PatchMatrix {
 public:
  PatchMatrix(Isa isa, const Patches& patches, int64_t group = 0);

  // The distance between neighbours, and how many positions keep it.
  int64_t position_stride() const { return positions_.strides[0]; }
  int64_t tap_stride() const { return taps_.strides[0]; }
  int64_t run() const { return positions_.sizes[0]; }

  // Whether only its offsets lie side by side, as in a row-major weight. Blocks that have every tap
  // then move several times faster than others.
  bool prefers_all_taps() const;

  // The block where it lies, if it is a matrix of T that is contiguous along either dim.
  std::optional<Matrix<T>> in_place(Range positions, Range taps) const;

  void read(Range positions, Range taps, Matrix<T> to) const;
  void write(Range positions, Range taps, Matrix<T> from) const;  // It must have no padding.

 private:
  // The same directions serve reading and writing.
  void exchange(Range positions, Range taps, Matrix<T> block, bool writes) const;
  void move(int64_t offset, int64_t row_stride, int64_t column_stride, Matrix<T> block,
            int64_t rows, int64_t columns, bool writes) const;

  void read_line(int64_t offset, Range positions, Range taps, Matrix<T> to) const;
  void read_offsets(int64_t offset, Range positions, Range taps, Matrix<T> to) const;
  void clear(Matrix<T> to, int64_t rows, int64_t columns) const;

  Isa isa_;
  Patches patches_;
  int64_t origin_;  // Of the first position's first tap, which may be padding.
  bool is_padded_ = false;
  Layout positions_;
  Layout taps_;
};

}  // namespace samebits::cpu
