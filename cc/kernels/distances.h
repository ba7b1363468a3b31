// Distances between all pairs of rows, and their gradients, with no difference ever stored.
//
// Each is a matrix product with another term in place of the multiplication. Its terms are added in
// the order of a dot product.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/dot.h"

namespace samebits {

// All is row-major: `left` is (batch, rows, depth), `right` is (batch, depth, columns), and the
// non-empty `out` is (batch, rows, columns). A row is counted through all batches.
struct DistancesJob {
  enum Kind : uint8_t {
    // The norms of order 0, 1, 2 and infinity of left - right.
    kCount,
    kMagnitudes,
    kSquares,
    kLargest,
    // The gradients of the last three for the points `own`, which have the shape of `out`. The
    // other points are `right`. `left` is the gradient of the `distances`, and has their shape.
    kOfMagnitudes,
    kOfSquares,
    kOfLargest,
  };

  // Calls function(std::integral_constant<Kind, kind>).
  template <int kFirst = 0, class Function>
  SAMEBITS_INLINE void visit(const Function& function) const {
    if constexpr (kFirst < kOfLargest) {
      if (kind != kFirst) return visit<kFirst + 1>(function);
    }
    function(std::integral_constant<Kind, static_cast<Kind>(kFirst)>{});
  }

  // A row's results in the columns that `at` stands for, for an `at` as in numerics/rows.h. Those
  // of kSquares then need `take_root`.
  template <Kind kKind, class T, class At>
  SAMEBITS_INLINE void compute(int64_t row, At at) const {
    at.store(numerics::canonical(total<kKind, T>(row, at, 1)),
             static_cast<T*>(out) + row * columns);
  }

  // Squares that leave the range are added again, in a unit that brings them back.
  template <class T>
  SAMEBITS_INLINE void take_root(int64_t row, int64_t column) const {
    constexpr T kSmallest = std::numeric_limits<T>::min();
    constexpr T kMost = std::numeric_limits<T>::max();
    const T big = numerics::constant<T>(0x1p90F, 0x1p600);
    T& result = static_cast<T*>(out)[row * columns + column];
    if (result < kSmallest * static_cast<T>(depth) || result > kMost) {
      const T unit = result > kMost ? 1 / big : big;
      result = numerics::sqrt(total<kSquares, T, true>(row, Column<T>{column}, unit)) / unit;
    } else {
      result = numerics::canonical(numerics::sqrt(result));
    }
  }

  template <class T>
  struct Column {
    using V = T;
    SAMEBITS_INLINE T load(const T* row) const { return row[column]; }

    int64_t column;
  };

  template <Kind kKind, class T, bool kScales = false, class At>
  SAMEBITS_INLINE typename At::V total(int64_t row, At at, T unit) const {
    using V = typename At::V;
    const T* const factors = static_cast<const T*>(left) + row * depth;
    const T* const others = static_cast<const T*>(right) + row / rows * depth * columns;
    constexpr bool kIsGradient = kKind >= kOfMagnitudes;
    const V point = kIsGradient ? at.load(static_cast<const T*>(own) + row * columns) : V(0);
    const auto chain = [&](int64_t first, int64_t end) {
      V sum(0);
      for (int64_t i = first; i < end; ++i) {
        const V gap = (kIsGradient ? point : V(factors[i])) - at.load(others + i * columns);
        const T distance = kIsGradient ? static_cast<const T*>(distances)[row * depth + i] : 0;
        sum = joined<kKind>(sum, kScales ? gap * V(unit) : gap, factors[i], distance);
      }
      return sum;
    };
    if constexpr (kKind == kLargest) return chain(0, depth);
    const auto leaves = static_cast<int>(ceil_div(depth, numerics::kLeaf));
    return numerics::add_leaves<V>(leaves, [&](int64_t leaf) {
      return chain(leaf * numerics::kLeaf, smaller(depth, (leaf + 1) * numerics::kLeaf));
    });
  }

  template <Kind kKind, class V, class T>
  SAMEBITS_INLINE static V joined(V sum, V gap, T grad, T distance) {
    using numerics::abs;
    using numerics::fma;
    using numerics::select;
    const V zero(0);
    if constexpr (kKind == kCount) return sum + select(gap == zero, zero, V(1));
    if constexpr (kKind == kMagnitudes) return sum + abs(gap);
    if constexpr (kKind == kSquares) return fma(gap, gap, sum);
    if constexpr (kKind == kLargest) return numerics::Maximum::apply(sum, abs(gap));
    if constexpr (kKind == kOfSquares) return fma(V(distance == 0 ? 0 : grad / distance), gap, sum);
    const V pull = select(gap > zero, V(grad), select(gap < zero, V(-grad), zero));
    return sum + (kKind == kOfLargest ? select(abs(gap) == V(distance), pull, zero) : pull);
  }

  DType dtype = DType::kFloat32;
  Kind kind = kSquares;
  int64_t batch = 0;
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
  const void* left = nullptr;
  const void* right = nullptr;
  const void* own = nullptr;
  const void* distances = nullptr;
  void* out = nullptr;
};
SAMEBITS_DECLARE_JOB(DistancesJob);

}  // namespace samebits
