// A strided matrix, as kernels see it. The job that holds it knows the sizes.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits {

template <class T>
struct Matrix {
  template <class U>
  SAMEBITS_INLINE Matrix<U> as() const {
    return {static_cast<U*>(data), row_stride, column_stride};
  }

  SAMEBITS_INLINE T* at(int64_t row, int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }

  // The part that starts at an element.
  SAMEBITS_INLINE Matrix from(int64_t row, int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }

  SAMEBITS_INLINE Matrix transposed() const { return {data, column_stride, row_stride}; }

  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

}  // namespace samebits
