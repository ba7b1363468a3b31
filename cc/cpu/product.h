// One thread's matrix product, blocked for the caches.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/tiles.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// An operand that does not lie in memory as a matrix of T, and is copied a block at a time.
template <class T>
class Source {
 public:
  // `to` has contiguous rows, and starts at the block's first element.
  virtual void copy(Range rows, Range columns, Matrix<T> to) const = 0;

 protected:
  ~Source() = default;
};

// c = a b + bias, with a (m, k) and b (k, n).
template <class T>
struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix<const T> a = {};
  Matrix<const T> b = {};
  const T* packed_b = nullptr;  // Instead of b: its panels, of k rows each, one after another.
  const T* bias = nullptr;
  T* c = nullptr;
  int64_t c_stride = 0;
  // Starts from the last columns. A caller that alternates meets what is still in the cache first.
  bool backwards = false;
  const Source<T>* a_source = nullptr;  // Instead of a.
  const Source<T>* b_source = nullptr;  // Instead of b.
  // Instead of a's strides: its element (i, j) is at a_starts[i] + a_steps[j].
  const int64_t* a_starts = nullptr;
  const int64_t* a_steps = nullptr;
  // Only with packed_b. In its columns, the product's start at `first_column`.
  const Ending* ending = nullptr;
  int64_t first_column = 0;
};

// The panels of `k` rows each that start at `data`.
template <class T>
Panels<T> packed_panels(Isa isa, T* data, int64_t k) {
  return {data, panel_width<T>(isa), panel_width<T>(isa) * k};
}

// The elements of workspace that a product of at most these sizes needs. It stays under 4 MiB.
template <class T>
int64_t workspace_size(int64_t m, int64_t n, int64_t k);

template <class T>
void multiply(Isa isa, const Product<T>& product, T* workspace);

}  // namespace samebits::cpu
