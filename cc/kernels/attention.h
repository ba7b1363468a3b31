// The two steps that attention takes between its plain matrix products. numerics/attention.h says
// what a skipped element is.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/range.h"
#include "samebits/kernels/storage.h"
#include "samebits/numerics/attention.h"

namespace samebits {

// A row is at most two levels of blocks.
inline constexpr int64_t kMaxKeys = int64_t{numerics::kSumBlock} * numerics::kSumBlock;

// Rewrites the rows of a non-empty row-major (batch, queries, keys): from products to weights, or,
// given those `weights`, from their gradients to those of the scores.
struct AttentionRowsJob {
  template <class T, class Rows>
  SAMEBITS_INLINE void run(const Rows& rows, int64_t row) const {
    T* const x = static_cast<T*>(values) + row * keys;
    if (weights != nullptr) {
      return numerics::attention_score_gradients(rows, keys,
                                                 static_cast<const T*>(weights) + row * keys, x);
    }
    const T* const row_bias =
        bias.data != nullptr ? static_cast<const T*>(bias.data) + bias.layout.offset(row) : nullptr;
    numerics::attention_weights(rows, keys, smaller(keys, visible + row % queries),
                                static_cast<T>(scale), row_bias, x);
  }

  DType dtype = DType::kFloat32;
  int64_t batch = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  void* values = nullptr;
  const void* weights = nullptr;
  int64_t visible = 0;  // To the first query. Each later one sees one more key.
  double scale = 1;
  Strided bias = {};  // Where each of its contiguous rows starts, if there is one.
};
SAMEBITS_DECLARE_JOB(AttentionRowsJob);

// out = a b for each of `batch` pairs, with a (m, k) and b (k, n), as numerics::dot_skipping has
// it. No size is zero.
struct SkippingProductJob {
  // The elements that `at`, as in numerics/rows.h, stands for in one row of one pair's result.
  // load(offset) gives those of the row of b that starts there.
  template <class T, class At, class Load>
  SAMEBITS_INLINE void run(int64_t pair, int64_t row, At at, const Load& load) const {
    const T* const weights = a.as<const T>().at(row, 0) + pair * m * k;
    const int64_t first = b.layout.offset(pair);
    at.store(numerics::dot_skipping<typename At::V>(
                 k, [&](int64_t j) { return weights[j * a.column_stride]; },
                 [&](int64_t j) { return load(first + j * b_stride); }),
             out_row<T>(pair, row));
  }

  template <class T>
  SAMEBITS_INLINE T* out_row(int64_t pair, int64_t row) const {
    return static_cast<T*>(out) + (pair * out_rows + row) * n;
  }

  DType dtype = DType::kFloat32;
  int64_t batch = 0;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix<const void> a;  // The first of a dense batch.
  Strided b;             // Where each starts. Its rows are contiguous.
  int64_t b_stride = 0;
  Storage b_storage = Storage::kPlain;
  void* out = nullptr;  // The leading rows of a row-major (batch, out_rows, n).
  int64_t out_rows = 0;
};
SAMEBITS_DECLARE_JOB(SkippingProductJob);

}  // namespace samebits
