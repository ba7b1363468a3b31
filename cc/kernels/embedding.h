// Looking rows up, and adding up their gradients.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits {

// Row i of the non-empty row-major `out` is row indices[i] of `table`, with every bit kept. A
// negative index gives zeros.
struct LookUpJob {
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int64_t width = 0;
  const int64_t* indices = nullptr;
  Matrix<const void> table;
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(LookUpJob);

// Row i of the non-empty row-major `out` is the sum of the rows of `terms` that order[starts[i]] to
// order[starts[i + 1] - 1] name, as a dot product with ones in the order of numerics/dot.h.
struct AddRowsJob {
  DType dtype = DType::kFloat32;
  int64_t rows = 0;
  int64_t width = 0;
  const int64_t* starts = nullptr;
  const int64_t* order = nullptr;
  const void* terms = nullptr;  // Row-major.
  bool average = false;         // Whether each sum is divided by its number of terms, if any.
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(AddRowsJob);

// The elements of `out` that `at` stands for in one row, for an `at` as in numerics/rows.h.
template <class T, class At>
SAMEBITS_INLINE void add_rows(const AddRowsJob& job, int64_t row, At at) {
  using V = typename At::V;
  const int64_t* const order = job.order + job.starts[row];
  const int64_t count = job.starts[row + 1] - job.starts[row];
  const auto leaves = static_cast<int>(ceil_div(count, numerics::kLeaf));
  V total = numerics::add_leaves<V>(leaves, [&](int64_t leaf) {
    V sum(0);
    for (int64_t i = leaf * numerics::kLeaf; i < smaller(count, (leaf + 1) * numerics::kLeaf);
         ++i) {
      sum = sum + at.load(static_cast<const T*>(job.terms) + order[i] * job.width);
    }
    return sum;
  });
  if (job.average && count > 0) total = total / V(static_cast<T>(count));
  at.store(numerics::canonical(total), static_cast<T*>(job.out) + row * job.width);
}

}  // namespace samebits
