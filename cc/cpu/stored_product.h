// One thread's matrix product, whose operands and result may be in half precision.
#pragma once

#include <cstdint>

#include "samebits/core/isa.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/storage.h"

namespace samebits::cpu {

// A matrix in a job that computes in T.
template <class T, class Void = const void>
struct Stored {
  DType dtype() const { return stored_dtype(storage, dtype_of<T>()); }

  Stored shifted(int64_t elements) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    Stored result = *this;
    result.matrix.data = static_cast<Byte*>(matrix.data) + elements * size_of(dtype());
    return result;
  }

  Stored from(int64_t row, int64_t column) const {
    return shifted(row * matrix.row_stride + column * matrix.column_stride);
  }

  Matrix<Void> matrix;
  Storage storage = Storage::kPlain;
};

// c = a b + bias, computed in T and rounded once. No operand is ever widened whole.
template <class T>
struct StoredProduct {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Stored<T> a;
  Stored<T> b;
  const void* bias = nullptr;  // Stored as c is.
  Stored<T, void> c;           // Rows are contiguous.
};

// The elements of workspace that a product of at most these sizes needs. It stays under 4 MiB.
template <class T>
int64_t workspace_size(int64_t m, int64_t n, int64_t k, Storage b);

// If b is plain, so are a and c.
template <class T>
void multiply(Isa isa, const StoredProduct<T>& product, T* workspace);

}  // namespace samebits::cpu
