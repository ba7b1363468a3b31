// The steps that eigenvalues and singular values take beside reflections.h, in terms of team.h.
// Each vector is a row.
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/sweeps.h"
#include "samebits/numerics/team.h"

namespace samebits::numerics {

// Multiplies a matrix by the power of two that takes its largest magnitude to about 1, or by NaN if
// that is not finite. A symmetric one is first filled in from what lies above its diagonal.
template <class T>
struct Rescale {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    const Stack<T> a = matrices.of(team.matrix);
    team.each_row(is_symmetric ? rows : 0, [&](int64_t i, const auto& part) {
      part.each_index(i, [&](int64_t j) { a(i, j) = a(j, i); });
    });
    const T top = largest_magnitude(team, a.data, rows * columns);
    const T unit = select(is_finite(top), unit_of(top), std::numeric_limits<T>::quiet_NaN());
    team.each(rows * columns, [&](auto at) { at.store(at.load(a.data) * at(unit), a.data); });
    team.alone([&] { units[team.matrix] = unit; });
  }

  Stack<T> matrices;  // Each is contiguous.
  int64_t rows;
  int64_t columns;
  bool is_symmetric;
  T* units;
};

template <class T, class Team>
SAMEBITS_INLINE void set_axis(const Team& team, T* row, int64_t axis, int64_t count) {
  team.each_index(count, [&](int64_t j) { row[j] = j == axis ? T{1} : T{0}; });
}

template <class T>
struct SetIdentity {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    team.each_row(rows, [&](int64_t i, const auto& part) {
      set_axis(part, matrices.of(team.matrix).row(i), i, columns);
    });
  }

  Stack<T> matrices;
  int64_t rows;
  int64_t columns;
};

// One side's vectors. The rotations start from the product of that side's reflections. On an
// identity matrix, they would make subnormal numbers, which are slow.
template <class T>
struct Vectors {
  Stack<T> basis;  // That product's first min(rows, length) vectors, which are overwritten.
  int64_t length = 0;
  Stack<T> out;  // Those rows in order, within an identity matrix of the sizes below.
  int64_t rows = 0;
  int64_t columns = 0;
};

// The values and vectors of a tridiagonal or bidiagonal matrix. Eigenvalues ascend and singular
// values descend, and equal ones stay in the order that the iteration leaves them in.
template <class T>
struct Diagonalize {
  // A value takes about two.
  static constexpr int64_t kSweepsForEach = 60;

  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    double* const d = band.of(team.matrix).row(0);
    double* const e = band.of(team.matrix).row(1);
    team.each_index(size, [&](int64_t i) { d[i] = diagonal.of(team.matrix)(0, i); });
    team.each_index(size - 1, [&](int64_t i) { e[i] = beside.of(team.matrix)(0, i); });
    const bool converged = iterate(team, d, e);
    const T unit = units[team.matrix];
    team.alone([&] { info[team.matrix] = unit > 0 ? (converged ? 0 : 1) : -1; });
    write_in_order(team, d, unit);
  }

  // A round of sweeps reaches the vectors at once, so that a few of their columns stay in the
  // cache.
  template <class Team>
  SAMEBITS_INLINE bool iterate(const Team& team, double* d, double* e) const {
    const Stack<T> kept = rotations.of(team.matrix);
    Swept* const done = swept + team.matrix * round;
    Iteration<T> iteration(d, e, size);
    bool goes_on = true;
    int64_t sweeps_left = kSweepsForEach * size;
    do {
      team.alone([&] {
        SAMEBITS_ROLLED for (int64_t i = 0; i < round; ++i) {
          const Band b = iteration.next(done[i]);
          if (b.last == 0) continue;
          // A bidiagonal matrix that is read backwards is transposed.
          is_symmetric
              ? sweep_symmetric(b, kept.row(2 * i))
              : sweep_bidiagonal(b, kept.row(2 * i + (b.step < 0)), kept.row(2 * i + (b.step > 0)));
        }
      });
      goes_on = done[round - 1].count > 0;
      SAMEBITS_ROLLED for (int side = 0; side < sides; ++side) {
        team.each(vectors[side].length,
                  [=, z = vectors[side].basis.of(team.matrix), count = round](auto at) {
                    SAMEBITS_ROLLED for (int64_t i = 0; i < count; ++i) {
                      rotate(at, z, kept.row(2 * i + side), done[i]);
                    }
                  });
      }
      sweeps_left = goes_on ? sweeps_left - round : 0;
    } while (sweeps_left > 0);
    return !goes_on;
  }

  template <class At>
  SAMEBITS_INLINE static void rotate(At at, const Stack<T>& z, const T* pairs, Swept rows) {
    const int64_t step = rows.step * z.row_stride;
    T* row = z.row(rows.first);
    auto x = at.load(row);
    for (int64_t k = 0; k < rows.count; ++k, row += step) {
      const T cosine = pairs[2 * k];
      const T sine = pairs[2 * k + 1];
      const auto y = at.load(row + step);
      at.store(fma(at(cosine), x, at(sine) * y), row);
      x = fma(at(-sine), x, at(cosine) * y);
    }
    at.store(x, row);
  }

  template <class Team>
  SAMEBITS_INLINE void write_in_order(const Team& team, const double* d, T unit) const {
    int32_t* const from = order + team.matrix * size;
    const auto key = [&](int64_t i) { return is_symmetric ? d[i] : -abs(d[i]); };
    // If one value is NaN then all are, and they keep their places.
    team.each_index(size, [&](int64_t i) {
      int64_t place = 0;
      SAMEBITS_ROLLED for (int64_t j = 0; j < size; ++j) {
        place += static_cast<int>(key(j) < key(i)) | (static_cast<int>(j < i) & !(key(j) > key(i)));
      }
      from[place] = static_cast<int32_t>(i);
      const double value = is_symmetric ? d[i] : abs(d[i]);
      values[team.matrix * size + place] = canonical(static_cast<T>(value / unit) + T{0});
    });
    SAMEBITS_ROLLED for (int side = 0; side < sides; ++side) {
      const Vectors<T>& v = vectors[side];
      team.each_row(v.rows, [&](int64_t i, const auto& part) {
        T* const to = v.out.of(team.matrix).row(i);
        set_axis(part, to, i, v.columns);
        if (i >= v.length) return;
        const int64_t source = from[i < size ? i : 0];
        const T* const row = v.basis.of(team.matrix).row(i < size ? source : i);
        const T sign = select((side == 1) & (d[source] < 0), T{-1}, T{1});
        part.each(v.length, [&](auto at) { at.store(at.load(row) * at(sign), to); });
      });
    }
  }

  Stack<T> diagonal;  // One row, with any stride.
  Stack<T> beside;    // Likewise.
  int64_t size;
  bool is_symmetric;
  const T* units;  // Those of Rescale.
  T* values;
  int32_t* info;          // -1 if the input is not finite, and 1 if the sweeps run out.
  int sides;              // How many of these are wanted:
  Vectors<T> vectors[2];  // the left ones, and the right ones of a bidiagonal matrix.

  // Room.
  Stack<double> band;  // (2, size)
  int64_t round;       // How many sweeps the next two hold. No result depends on it.
  Stack<T> rotations;  // (2 · round, 2 · size), with the sides in turn.
  Swept* swept;
  int32_t* order;
};

// Makes the first of each vector's largest elements positive. Its partner changes sign with it.
template <class T>
struct Orient {
  template <class Team>
  SAMEBITS_INLINE void operator()(const Team& team) const {
    team.each_row(count, [&](int64_t i, const auto& part) {
      T* const x = vectors.of(team.matrix).row(i);
      const T lead = x[place_of_largest(part, x, size)];
      const auto turn = [&](T* row, int64_t length) {
        part.each(length, [=, sign = select(lead < 0, T{-1}, T{1})](auto at) {
          at.store(canonical(fma(at.load(row), at(sign), at(T{0}))), row);
        });
      };
      turn(x, size);
      turn(partners.of(team.matrix).row(i), partner_size);
    });
  }

  Stack<T> vectors;
  int64_t count;
  int64_t size;
  Stack<T> partners;
  int64_t partner_size;  // Zero if there are none.
};

}  // namespace samebits::numerics
