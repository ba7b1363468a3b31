// Householder's reflections, as steps of team.h. A matrix's columns are the rows of its stack.
//
// A reflection is 1 - scale · v vᵀ, where v starts with 1, and has LAPACK's sign and storage. A sum
// along a column adds rounded products in the order of sum.h, which suits registers and warps.
#pragma once

#include <cstdint>

#include "samebits/numerics/team.h"

namespace samebits::numerics {

// Reflections are found, and applied, this many at a time.
inline constexpr int kReflections = 32;

template <class T>
struct Reflection {
  T scale;
  T image;  // What becomes of the first element. The others become zero.
};

// Replaces x by the v of the reflection that takes it to a multiple of the first axis.
template <class T, class Team>
SAMEBITS_INLINE Reflection<T> find_reflection(const Team& team, T* x, int64_t count) {
  const T first = x[0];
  const T rest = largest_magnitude(team, x + 1, count - 1);
  Reflection<T> found = {T{0}, canonical(first)};
  if (!(rest <= 0)) {
    const T unit = unit_of(select(abs(first) > rest, first, rest));
    const T squares = team.sum(count, [&](auto at) {
      const auto scaled = at.load(x) * at(unit);
      return scaled * scaled;
    });
    const T image = -copysign(sqrt(squares), first);
    const T gap = first * unit - image;
    team.each(count, [&](auto at) { at.store(canonical(at.load(x) * at(unit) / at(gap)), x); });
    found = {canonical(-gap / image), canonical(image / unit)};
  }
  team.alone([&] { x[0] = 1; });
  return found;
}

// Reflects column j of `columns` onto the diagonal, and the later ones with it. Returns the scale.
template <class T, class Team>
SAMEBITS_INLINE T clear_column(const Team& team, const Stack<T>& a, int64_t j, int64_t columns,
                               int64_t height) {
  T* const v = a.row(j) + j;
  const int64_t count = height - j;
  const Reflection<T> found = find_reflection(team, v, count);
  team.each_row(columns - j - 1, [&](int64_t i, const auto& part) {
    T* const y = a.row(j + 1 + i) + j;
    take_multiple(part, found.scale * inner_product(part, v, y, count), v, y, count);
  });
  team.alone([&] { v[0] = found.image; });
  return found.scale;
}

// QR of at most kReflections columns, in place.
template <class T>
struct QrPanel {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    SAMEBITS_ROLLED for (int64_t j = 0; j < width; ++j) {
      const T scale = clear_column(team, panel.of(team.matrix), j, width, height);
      team.alone([&] { scales.of(team.matrix)(0, j) = scale; });
    }
  }

  Stack<T> panel;
  int64_t width;  // At most the height.
  int64_t height;
  Stack<T> scales;
};

// Writes out the R of a stored QR that is not wide.
template <class T>
struct TakeTriangle {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    team.each_row(size, [&](int64_t j, const auto& part) {
      part.each_index(size, [&](int64_t i) {
        triangle.of(team.matrix)(j, i) = select(i <= j, stored.of(team.matrix)(j, i), T{0});
      });
    });
  }

  Stack<T> stored;
  Stack<T> triangle;
  int64_t size;
};

// Writes out the vectors of some stored reflections, with their zeros and ones.
template <class T>
struct SpellOut {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> from = stored.of(team.matrix);
    const int64_t start = team.columns.begin;
    team.each_row(count, [&](int64_t j, const auto& part) {
      T* const to = vectors.of(team.matrix).row(backwards ? count - 1 - j : j) + start;
      part.each(team.columns.size(), [&](auto at) { at.store(at.load(from.row(j) + start), to); });
      part.each_index(j + 1 - start, [&](int64_t i) { to[i] = i == j ? T{1} : T{0}; });
    });
  }

  Stack<T> stored;
  Stack<T> vectors;
  int64_t count;  // At most kReflections, which lie within the first team's columns.
  bool backwards;
};

// Takes a symmetric matrix to a tridiagonal one. Row j keeps its element on the diagonal, the one
// beside that, and then the rest of its reflection's vector.
template <class T>
struct Tridiagonalize {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> a = matrices.of(team.matrix);
    T* const w = room.of(team.matrix).data;
    SAMEBITS_ROLLED for (int64_t j = 0, next = 1; next < size; j = next++) {
      const int64_t count = size - next;
      T* const v = a.row(j) + next;
      const Reflection<T> found = find_reflection(team, v, count);
      team.each_row(count, [&](int64_t i, const auto& part) {
        const T sum = inner_product(part, a.row(next + i) + next, v, count);
        part.alone([&] { w[i] = found.scale * sum; });
      });
      take_multiple(team, T{0.5} * found.scale * inner_product(team, w, v, count), v, w, count);
      team.each_row(count, [&](int64_t i, const auto& part) {
        T* const y = a.row(next + i) + next;
        // Unfused, so that the matrix stays symmetric bit for bit.
        part.each(count, [=, vi = v[i], wi = w[i]](auto at) {
          at.store(at.load(y) - (at(vi) * at.load(w) + at(wi) * at.load(v)), y);
        });
      });
      team.alone([&] {
        v[0] = found.image;
        scales.of(team.matrix)(0, j) = found.scale;
      });
    }
  }

  Stack<T> matrices;
  int64_t size;
  Stack<T> scales;
  Stack<T> room;  // A row.
};

// Takes a matrix that is not wide to an upper bidiagonal one. The reflections from the left and the
// diagonal are stored as in QR. Those from the right, and the elements beside the diagonal, are
// stored as Tridiagonalize does, in a matrix of their own.
template <class T>
struct Bidiagonalize {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> a = matrices.of(team.matrix);
    T* const w = room.of(team.matrix).data;
    SAMEBITS_ROLLED for (int64_t j = 0, next = 1;; j = next++) {
      const T scale = clear_column(team, a, j, width, height);
      team.alone([&] { scales.of(team.matrix)(0, j) = scale; });
      if (next == width) return;

      const int64_t count = width - next;
      T* const v = right.of(team.matrix).row(j) + next;
      team.each_index(count, [&](int64_t i) { v[i] = a(next + i, j); });
      const Reflection<T> found = find_reflection(team, v, count);
      team.each(height - next, [&](auto at) {
        const auto leaf = [&](int index) {
          const int64_t k = int64_t{index} * kLeaf;
          return chain(at, count - k < kLeaf ? count - k : kLeaf, v + k, 1, a.row(next + k) + next,
                       a.row_stride);
        };
        const auto leaves = static_cast<int>((count + kLeaf - 1) / kLeaf);
        at.store(add_leaves<decltype(at(T{0}))>(leaves, leaf), w);
      });
      team.each_row(count, [&](int64_t i, const auto& part) {
        take_multiple(part, found.scale * v[i], w, a.row(next + i) + next, height - next);
      });
      team.alone([&] {
        v[0] = found.image;
        scales.of(team.matrix)(1, j) = found.scale;
      });
    }
  }

  Stack<T> matrices;
  int64_t width;
  int64_t height;
  Stack<T> right;   // (width, width)
  Stack<T> scales;  // A row for each side.
  Stack<T> room;    // A row of the height.
};

}  // namespace samebits::numerics
