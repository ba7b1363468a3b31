// Joining rows of a table, which are never gathered first.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits {

// Bag b has the terms from starts[b] up to starts[b + 1], and term i is row rows[i] of the table.
// One with a negative row keeps its place but is skipped. The results are row-major, of the
// non-empty shape (bags, width), and a bag without terms gives +0.
struct BagsJob {
  // The dot product of a bag's terms and their weights, in the columns that `at` stands for, for an
  // `at` as in numerics/rows.h.
  template <class T, class At>
  SAMEBITS_INLINE void add(int64_t bag, At at) const {
    using V = typename At::V;
    const int64_t first = starts[bag];
    const int64_t last = starts[bag + 1];
    const auto leaves = static_cast<int>(ceil_div(last - first, numerics::kLeaf));
    const V total = numerics::add_leaves<V>(leaves, [&](int64_t leaf) {
      using numerics::fma;
      const int64_t end = smaller(last, first + (leaf + 1) * numerics::kLeaf);
      V sum(0);
      for (int64_t i = first + leaf * numerics::kLeaf; i < end; ++i) {
        const V weight(weights != nullptr ? static_cast<const T*>(weights)[i] : T(1));
        if (rows[i] >= 0) sum = fma(weight, at.load(row<T>(i)), sum);
      }
      return sum;
    });
    at.store(numerics::canonical(total), static_cast<T*>(out) + bag * width);
  }

  // The largest of a bag's terms in some columns, with every bit kept, and its row or -1. NaN wins,
  // and among equals the first.
  template <class T>
  SAMEBITS_INLINE void choose(int64_t bag, Range columns) const {
    T* const best = static_cast<T*>(out) + bag * width;
    int64_t* const from = chosen + bag * width;
    for (int64_t j = columns.begin; j < columns.end; ++j) {
      best[j] = 0;
      from[j] = -1;
    }
    for (int64_t i = starts[bag]; i < starts[bag + 1]; ++i) {
      for (int64_t j = columns.begin; rows[i] >= 0 && j < columns.end; ++j) {
        const T x = row<T>(i)[j];
        // NOLINTNEXTLINE(misc-redundant-expression)
        if (from[j] >= 0 && (x <= best[j] || best[j] != best[j])) continue;
        best[j] = x;
        from[j] = rows[i];
      }
    }
  }

  template <class T>
  SAMEBITS_INLINE const T* row(int64_t term) const {
    return static_cast<const T*>(table) + rows[term] * row_stride;
  }

  DType dtype = DType::kFloat32;
  int64_t bags = 0;
  int64_t width = 0;
  const int64_t* starts = nullptr;
  const int64_t* rows = nullptr;
  const void* table = nullptr;  // Each row is contiguous.
  int64_t row_stride = 0;
  const void* weights = nullptr;  // One for each term, or none for ones.
  void* out = nullptr;
  int64_t* chosen = nullptr;  // If it is given, the job chooses. Otherwise it adds.
};
SAMEBITS_DECLARE_JOB(BagsJob);

}  // namespace samebits
