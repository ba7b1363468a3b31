// Triangular solves, Cholesky and LU, as steps of team.h.
//
// Each element is what the input has there, less one dot product over the elements that became
// known before it, and then divided by a pivot. A step does one leaf of those dot products. Their
// earlier leaves come from the matrix product, so the blocking changes no bit.
#pragma once

#include <cstdint>

#include "samebits/numerics/team.h"

namespace samebits::numerics {

// The earlier leaves of a step's dot products: the sum of those in the same group, and then that of
// the groups before. Either is left out if it has no terms.
template <class T>
struct Earlier {
  template <class Visit>
  SAMEBITS_INLINE void each(int64_t matrix, const Visit& visit) const {
    SAMEBITS_ROLLED for (int level = 0; level < levels; ++level) {
      visit(sums.of(level * matrices + matrix));
    }
  }

  // The whole dot product, given its last leaf. read(sums) finds its element.
  template <class V, class Read>
  SAMEBITS_INLINE V plus(int64_t matrix, V leaf, const Read& read) const {
    V sum = V(0) + leaf;
    each(matrix, [&](const Stack<T>& level) { sum = read(level) + sum; });
    return sum;
  }

  Stack<T> sums;  // Those of each level in turn.
  int64_t matrices = 0;
  int levels = 0;
};

enum class Diagonal : uint8_t { kDivides, kIsOne, kMultiplies };

// Forward substitution on the columns of x, in place.
template <class T>
struct Substitute {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> t = triangle.of(team.matrix);
    const Stack<T> pivots = diagonal.of(team.matrix);
    const int64_t start = team.columns.begin;
    T* const first = x.of(team.matrix).data + start;
    team.each(team.columns.size(), [&](auto at) {
      SAMEBITS_ROLLED for (int64_t i = 0; i < size; ++i) {
        T* const row = first + i * x.row_stride;
        const auto leaf = chain(at, i, t.row(i), t.column_stride, first, x.row_stride);
        const auto read = [&](const Stack<T>& sums) { return at.load(sums.row(i) + start); };
        auto rest = at.load(row) - earlier.plus(team.matrix, leaf, read);
        if (use == Diagonal::kDivides) rest = rest / at(pivots(0, i));
        if (use == Diagonal::kMultiplies) rest = rest * at(pivots(0, i));
        at.store(canonical(rest), row);
      }
    });
  }

  Stack<T> triangle;  // Read below its diagonal, with any strides.
  Stack<T> diagonal;  // One row, likewise.
  Diagonal use;
  Stack<T> x;
  int64_t size;  // At most kLeaf.
  Earlier<T> earlier;
};

// Notes the number of a pivot that failed, counted from 1, unless an earlier one has.
SAMEBITS_INLINE void note_failure(int32_t& info, bool failed, int64_t index) {
  info = failed && info == 0 ? static_cast<int32_t>(index + 1) : info;
}

// One block on the diagonal of u, where the input was uᵀu. It clears what lies to the left.
template <class T>
struct CholeskyBlock {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> u = block.of(team.matrix);
    SAMEBITS_ROLLED for (int64_t i = 0; i < size; ++i) {
      T* const row = u.row(i) + i;
      team.each(size - i, [&](auto at) {
        const auto leaf = chain(at, i, u.data + i, u.row_stride, u.data + i, u.row_stride);
        const auto read = [&](const Stack<T>& sums) { return at.load(sums.row(i) + i); };
        at.store(at.load(row) - earlier.plus(team.matrix, leaf, read), row);
      });
      const T square = row[0];
      const T root = canonical(sqrt(square));
      team.each(size - i, [&](auto at) { at.store(canonical(at.load(row) / at(root)), row); });
      team.each(start + i, [&](auto at) { at.store(at(T{0}), u.row(i) - start); });
      team.alone([&] {
        row[0] = root;
        note_failure(info[team.matrix], !(square > 0), start + i);
      });
    }
  }

  Stack<T> block;
  int64_t start;  // Its first row and column in u.
  int64_t size;   // At most kLeaf.
  Earlier<T> earlier;
  int32_t* info;
};

// Some columns of LU, from the diagonal down. The panel and the earlier sums are transposed.
template <class T>
struct LuPanel {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> p = panel.of(team.matrix);
    SAMEBITS_ROLLED for (int64_t j = 0; j < width; ++j) {
      T* const column = p.row(j) + j;
      team.each(height - j, [&](auto at) {
        const auto leaf = chain(at, j, p.row(j), 1, p.data + j, p.row_stride);
        const auto read = [&](const Stack<T>& sums) { return at.load(sums.row(j) + j); };
        at.store(canonical(at.load(column) - earlier.plus(team.matrix, leaf, read)), column);
      });
      const int64_t chosen = j + place_of_largest(team, column, pivoting ? height - j : 1);
      team.each_index(width, [&](int64_t c) {
        exchange(p(c, j), p(c, chosen));
        earlier.each(team.matrix, [&](const Stack<T>& s) { exchange(s(c, j), s(c, chosen)); });
      });
      const T pivot = column[0];
      const T divisor = select(pivot == 0, T{1}, pivot);
      team.each(height - j - 1, [&](auto at) {
        at.store(canonical(at.load(column + 1) / at(divisor)), column + 1);
      });
      team.alone([&] {
        pivots.of(team.matrix)(0, j) = static_cast<int32_t>(start + chosen + 1);
        note_failure(info[team.matrix], pivot == 0, start + j);
      });
      finish_row(team, p, j);
    }
  }

  // Row j of U, to the right of the diagonal.
  template <class Team>
  SAMEBITS_INLINE void finish_row(const Team& team, const Stack<T>& p, int64_t j) const {
    const Stack<T> u = upper.of(team.matrix);
    const int64_t next = j + 1;
    team.each(width - next, [&](auto at) {
      at.store(chain(at, j, p.data + j, p.row_stride, u.data + next, u.row_stride),
               u.row(j) + next);
    });
    team.each_index(width - next, [&](int64_t i) {
      const int64_t c = next + i;
      const T sum = earlier.plus(team.matrix, u(j, c), [&](const Stack<T>& s) { return s(c, j); });
      u(j, c) = p(c, j) = canonical(p(c, j) - sum);
    });
  }

  Stack<T> panel;  // (width, height)
  Stack<T> upper;  // (width, width) of room, where the rows of U are contiguous.
  int64_t start;   // The panel's first row and column in the matrix.
  int64_t width;   // At most kLeaf, and at most the height.
  int64_t height;
  bool pivoting;
  Earlier<T> earlier;
  Stack<int32_t> pivots;  // One row, from the panel's first.
  int32_t* info;
};

// Exchanges each row i of some with row pivots[i] - 1. A pivot that names no row does nothing.
template <class T>
struct ExchangeRows {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    T* const first = x.of(team.matrix).data + team.columns.begin;
    team.each(team.columns.size(), [&](auto at) {
      SAMEBITS_ROLLED for (int64_t turn = begin; turn < end; ++turn) {
        const int64_t i = backwards ? begin + end - 1 - turn : turn;
        const int64_t named = int64_t{pivots.of(team.matrix)(0, i)} - 1;
        T* const row = first + i * x.row_stride;
        T* const other = first + (named >= 0 && named < height ? named : i) * x.row_stride;
        const auto was = at.load(row);
        at.store(at.load(other), row);
        at.store(was, other);
      }
    });
  }

  Stack<T> x;
  int64_t height;
  Stack<int32_t> pivots;  // One row, with any stride.
  int64_t begin;
  int64_t end;
  bool backwards;
};

}  // namespace samebits::numerics
