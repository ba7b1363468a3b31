// LDLᵀ of a symmetric matrix with Bunch and Kaufman's pivots, as steps of team.h.
//
// A matrix's columns are the rows of its stack, and only its lower triangle is used. The storage is
// LAPACK's: an exchange leaves the earlier columns alone, and a 2×2 block has two negative pivots.
#pragma once

#include <cstdint>

#include "samebits/numerics/elimination.h"
#include "samebits/numerics/team.h"

namespace samebits::numerics {

// Divides by the 2×2 block of D that starts at k. Its element beside the diagonal is its largest.
template <class T>
class PairOfPivots {
 public:
  SAMEBITS_INLINE PairOfPivots(const Stack<T>& a, int64_t k)
      : link_(a(k, k + 1)),
        first_(a(k, k) / link_),
        second_(a(k + 1, k + 1) / link_),
        determinant_(fma(first_, second_, T{-1})) {}

  SAMEBITS_INLINE void divide(T& x, T& y) const {
    const T p = x / link_;
    const T q = y / link_;
    x = canonical(fma(second_, p, -q) / determinant_);
    y = canonical(fma(first_, q, -p) / determinant_);
  }

 private:
  T link_;
  T first_;
  T second_;
  T determinant_;
};

// In place. Each column takes its multiple from the later ones as soon as it is known.
template <class T>
struct Ldl {
  struct Choice {
    int64_t row;
    int64_t width;  // Of the block of D.
  };

  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> a = matrices.of(team.matrix);
    team.each_row(size, [&](int64_t j, const auto& part) {
      part.each_index(size, [&](int64_t i) { a(j, i) = select(i < j, T{0}, canonical(a(j, i))); });
    });
    SAMEBITS_ROLLED for (int64_t k = 0; k < size;) {
      const Choice choice = choose(team, a, k);
      const int64_t last = k + choice.width - 1;
      // Rows and columns `last` and `choice.row` trade places.
      const auto at = [&](int64_t i, int64_t j) -> T& { return a(i < j ? i : j, i < j ? j : i); };
      team.each_index(size - k, [&](int64_t offset) {
        const int64_t i = k + offset;
        if (i != choice.row) exchange(at(last, i), at(choice.row, i == last ? choice.row : i));
      });
      team.alone([&] {
        const auto named = static_cast<int32_t>(choice.width == 1 ? choice.row + 1 : ~choice.row);
        pivots[team.matrix * size + k] = pivots[team.matrix * size + last] = named;
        note_failure(info[team.matrix], (choice.width == 1) & !(abs(a(k, k)) > 0), k);
      });
      eliminate(team, a, k, choice.width);
      k = last + 1;
    }
  }

  template <class Team>
  SAMEBITS_INLINE Choice choose(const Team& team, const Stack<T>& a, int64_t k) const {
    constexpr T kShare = 0.6403882032022076;  // (1 + √17) / 8
    const T own = abs(a(k, k));
    const T in_column = largest_magnitude(team, a.row(k) + k + 1, size - k - 1);
    if (!(own < kShare * in_column)) return {k, 1};
    const int64_t row = k + 1 + place_of_largest(team, a.row(k) + k + 1, size - k - 1);
    T* const others = room.of(team.matrix).data;
    team.each_index(size - k, [&](int64_t offset) {
      const int64_t i = k + offset;
      others[offset] = select(i == row, T{0}, a(i < row ? i : row, i < row ? row : i));
    });
    const T in_row = largest_magnitude(team, others, size - k);
    if (own >= kShare * in_column * (in_column / in_row)) return {k, 1};
    return {row, abs(a(row, row)) >= kShare * in_row ? 1 : 2};
  }

  template <class Team>
  SAMEBITS_INLINE void eliminate(const Team& team, const Stack<T>& a, int64_t k,
                                 int64_t width) const {
    const Stack<T> l = room.of(team.matrix);
    const int64_t next = k + width;
    team.each_index(size - next, [&](int64_t i) {
      l(0, i) = a(k, next + i);
      l(1, i) = a(next - 1, next + i);
      if (width == 2) return PairOfPivots<T>(a, k).divide(l(0, i), l(1, i));
      l(0, i) = canonical(l(0, i) / select(a(k, k) == 0, T{1}, a(k, k)));
    });
    SAMEBITS_ROLLED for (int64_t c = 0; c < width; ++c) {
      T* const column = a.row(k + c) + next;
      team.each_row(size - next, [&](int64_t j, const auto& part) {
        take_multiple(part, l(c, j), column + j, a.row(next + j) + next + j, size - next - j);
      });
      team.each(size - next, [&](auto at) { at.store(at.load(l.row(c)), column); });
    }
  }

  Stack<T> matrices;
  int64_t size;
  Stack<T> room;  // (2, size)
  int32_t* pivots;
  int32_t* info;
};

// Solves for each row of x, in place. A pivot that names no row exchanges nothing, and a negative
// one without its partner counts as a 1×1 block.
template <class T>
struct LdlSolve {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> a = factors.of(team.matrix);
    const Stack<int32_t> chosen = pivots.of(team.matrix);
    const auto is_pair = [&](int64_t k, int64_t partner) {
      const bool is_inside = (partner >= 0) & (partner < size);
      const bool is_first = chosen(0, k) < 0;
      const bool is_second = chosen(0, is_inside ? partner : k) < 0;
      return is_inside & is_first & is_second;
    };
    team.each_row(team.columns.size(), [&](int64_t index, const auto& part) {
      T* const b = x.of(team.matrix).row(team.columns.begin + index);
      const auto exchange_at = [&](int64_t k) {
        const int64_t named = chosen(0, k) < 0 ? ~int64_t{chosen(0, k)} : chosen(0, k) - 1;
        part.alone([&] { exchange(b[k], b[named >= 0 && named < size ? named : k]); });
      };
      SAMEBITS_ROLLED for (int64_t k = 0, next = 0; k < size; k = next) {
        next = k + 1 + is_pair(k, k + 1);
        exchange_at(next - 1);
        SAMEBITS_ROLLED for (int64_t c = k; c < next; ++c) {
          take_multiple(part, b[c], a.row(c) + next, b + next, size - next);
        }
        part.alone([&] {
          if (next == k + 2) return PairOfPivots<T>(a, k).divide(b[k], b[k + 1]);
          b[k] = b[k] / a(k, k);
        });
      }
      SAMEBITS_ROLLED for (int64_t next = size, k = 0; next > 0; next = k) {
        k = next - 1 - is_pair(next - 1, next - 2);
        SAMEBITS_ROLLED for (int64_t c = k; c < next; ++c) {
          const T sum = inner_product(part, a.row(c) + next, b + next, size - next);
          part.alone([&] { b[c] = canonical(b[c] - sum); });
        }
        exchange_at(next - 1);
      }
    });
  }

  Stack<T> factors;
  Stack<int32_t> pivots;  // One row, with any stride.
  int64_t size;
  Stack<T> x;
};

}  // namespace samebits::numerics
