// What the steps of linear algebra are written in.
//
// A step works on one matrix of a stack, and is run by a team: one thread with SIMD registers on a
// CPU, or a block on a GPU. Every member runs the step's own lines, which only read memory. The
// team's functions share out the writing, and the members meet before and after each.
//
//   team.each(count, body)        body(at) covers [0, count), with the `at` of rows.h
//   team.each_index(count, body)  body(i), for memory that is not contiguous
//   team.each_row(count, body)    body(i, part), where a part of the team has row i to itself
//   team.alone(body)              body() on one member, which is always the same
//   team.sum(count, term)         the sum of term(at), in the order of sum.h
//   team.largest(count, term)     NaN if any term is, and -infinity if there is none
//   team.first(count, test)       the least i for which test(i) holds. There must be one.
//   team.matrix, team.columns     its matrix, and its share of a step whose columns are independent
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/dot.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// Matrices of one shape. Their rows are contiguous, unless a step says otherwise.
template <class T>
struct Stack {
  // The stack that starts at one of them. The functions below look at the first.
  SAMEBITS_INLINE Stack of(int64_t matrix) const {
    return {data + matrix * matrix_stride, matrix_stride, row_stride, column_stride};
  }
  SAMEBITS_INLINE T* row(int64_t i) const { return data + i * row_stride; }
  SAMEBITS_INLINE T& operator()(int64_t i, int64_t j) const { return row(i)[j * column_stride]; }

  T* data = nullptr;
  int64_t matrix_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
};

// One leaf of the dot products of some factors, `step` apart, with the columns of some rows.
template <class T, class At>
SAMEBITS_INLINE auto chain(At at, int64_t count, const T* factors, int64_t step, const T* rows,
                           int64_t row_stride) {
  auto sum = at(T{0});
  for (int64_t k = 0; k < count; ++k) {
    sum = fma(at(factors[k * step]), at.load(rows + k * row_stride), sum);
  }
  return sum;
}

template <class T, class Team>
SAMEBITS_INLINE T largest_magnitude(const Team& team, const T* x, int64_t count) {
  return team.largest(count, [&](auto at) { return abs(at.load(x)); });
}

// The first place where x has that magnitude, which is 0 if x holds a NaN.
template <class T, class Team>
SAMEBITS_INLINE int64_t place_of_largest(const Team& team, const T* x, int64_t count) {
  const T top = largest_magnitude(team, x, count);
  return team.first(count, [&](int64_t i) { return !(abs(x[i]) < top); });
}

template <class T, class Team>
SAMEBITS_INLINE T inner_product(const Team& team, const T* a, const T* b, int64_t count) {
  return team.sum(count, [&](auto at) { return at.load(a) * at.load(b); });
}

// y -= factor · x
template <class T, class Team>
SAMEBITS_INLINE void take_multiple(const Team& team, T factor, const T* x, T* y, int64_t count) {
  team.each(count,
            [&](auto at) { at.store(canonical(fma(at(-factor), at.load(x), at.load(y))), y); });
}

// The normal power of two that brings a magnitude into [1, 2), or as near as it can.
template <class T>
SAMEBITS_INLINE T unit_of(T magnitude) {
  constexpr int kTop = 2 * (std::numeric_limits<T>::max_exponent - 1);
  const auto field = static_cast<int>(std::bit_cast<Bits<T>>(abs(magnitude)) >> kFractionBits<T>);
  return std::bit_cast<T>(static_cast<Bits<T>>(field < kTop ? kTop - field : 1)
                          << kFractionBits<T>);
}

template <class T>
SAMEBITS_INLINE bool is_finite(T x) {
  return abs(x) < std::numeric_limits<T>::infinity();
}

template <class T>
SAMEBITS_INLINE void exchange(T& a, T& b) {
  const T was = a;
  a = b;
  b = was;
}

}  // namespace samebits::numerics
