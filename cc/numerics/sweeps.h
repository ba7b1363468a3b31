// The implicit QR iteration on a symmetric tridiagonal or an upper bidiagonal matrix.
//
// It runs in float64 whatever the dtype, on a matrix whose largest elements are about 1. A sweep
// chases a bulge from the larger end of the last block that has not split to its smaller end.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// Nothing below this counts, which keeps the products that matter from underflowing.
inline constexpr double kNegligible = 0x1p-200;

// The rotation that takes (x, y) to (length, 0).
struct Rotation {
  SAMEBITS_INLINE Rotation(double x, double y) {
    const double squares = fma(x, x, y * y);
    const bool turns = squares > 0x1p-1000;
    const double norm = sqrt(select(turns, squares, 1.0));
    cosine = select(turns, x, 1.0) / norm;
    sine = select(turns, y, 0.0) / norm;
    length = select(turns, norm, x);
  }

  // Keeps it for the vectors, as the kth of a sweep.
  template <class T>
  SAMEBITS_INLINE void keep(T* pairs, int64_t k) const {
    pairs[2 * k] = static_cast<T>(cosine);
    pairs[2 * k + 1] = static_cast<T>(sine);
  }

  SAMEBITS_INLINE void apply(double& x, double& y) const {
    const double was = x;
    x = fma(cosine, was, sine * y);
    y = fma(-sine, was, cosine * y);
  }

  double cosine;
  double sine;
  double length;
};

// A block, in the direction of its sweep: d(0) to d(last), with e(k) between d(k) and d(k + 1).
struct Band {
  SAMEBITS_INLINE double& d(int64_t k) const { return diagonal[k * step]; }
  SAMEBITS_INLINE double& e(int64_t k) const { return beside[k * step]; }

  double* diagonal;
  double* beside;
  int64_t step;
  int64_t last;
};

SAMEBITS_INLINE double length_of(double x, double y) { return sqrt(fma(x, x, y * y)); }

// With Wilkinson's shift.
template <class T>
SAMEBITS_INLINE void sweep_symmetric(const Band& b, T* rotations) {
  const double half = (b.d(b.last - 1) - b.d(b.last)) * 0.5;
  const double link = b.e(b.last - 1);
  double x = b.d(0) - (b.d(b.last) - link * link / (half + copysign(length_of(half, link), half)));
  double bulge = b.e(0);
  double e = bulge;
  for (int64_t k = 0;; ++k) {
    const Rotation r(x, bulge);
    r.keep(rotations, k);
    if (k > 0) b.e(k - 1) = r.length;
    const double q = fma(b.d(k + 1) - b.d(k), r.sine, (e + e) * r.cosine);
    b.d(k) = fma(r.sine, q, b.d(k));
    b.d(k + 1) = fma(-r.sine, q, b.d(k + 1));
    x = fma(r.cosine, q, -e);
    if (k + 1 == b.last) break;
    bulge = r.sine * b.e(k + 1);
    e = r.cosine * b.e(k + 1);
  }
  b.e(b.last - 1) = x;
}

// With the lesser singular value of the last two rows as the shift.
template <class T>
SAMEBITS_INLINE void sweep_shifted(const Band& b, T* left, T* right) {
  const double f = abs(b.d(b.last - 1));
  const double g = b.e(b.last - 1);
  const double h = abs(b.d(b.last));
  const double shift = (f + f) * h / (length_of(f + h, g) + length_of(f - h, g));
  double x = (abs(b.d(0)) - shift) * (copysign(1.0, b.d(0)) + shift / b.d(0));
  double bulge = b.e(0);
  for (int64_t k = 0;; ++k) {
    const Rotation columns(x, bulge);
    columns.keep(right, k);
    if (k > 0) b.e(k - 1) = columns.length;
    columns.apply(b.d(k), b.e(k));
    const Rotation rows(b.d(k), columns.sine * b.d(k + 1));
    rows.keep(left, k);
    b.d(k) = rows.length;
    b.d(k + 1) = columns.cosine * b.d(k + 1);
    rows.apply(b.e(k), b.d(k + 1));
    if (k + 1 == b.last) break;
    x = b.e(k);
    bulge = rows.sine * b.e(k + 1);
    b.e(k + 1) = rows.cosine * b.e(k + 1);
  }
}

// Demmel and Kahan's sweep, which subtracts nothing, and moves a zero on the diagonal to the end.
template <class T>
SAMEBITS_INLINE void sweep_unshifted(const Band& b, T* left, T* right) {
  Rotation columns(1, 0);
  Rotation rows = columns;
  for (int64_t k = 0; k < b.last; ++k) {
    columns = Rotation(b.d(k) * columns.cosine, b.e(k));
    if (k > 0) b.e(k - 1) = rows.sine * columns.length;
    rows = Rotation(rows.cosine * columns.length, b.d(k + 1) * columns.sine);
    b.d(k) = rows.length;
    columns.keep(right, k);
    rows.keep(left, k);
  }
  const double end = b.d(b.last) * columns.cosine;
  b.d(b.last) = end * rows.cosine;
  b.e(b.last - 1) = end * rows.sine;
}

// A shift would be lost in a block whose diagonal spans more than the precision.
template <class T>
SAMEBITS_INLINE void sweep_bidiagonal(const Band& b, T* left, T* right) {
  double least = 0;
  double most = 0;
  for (int64_t k = 0; k <= b.last; ++k) {
    b.d(k) = select(abs(b.d(k)) < kNegligible, 0.0, b.d(k));
    const double size = b.d(k) * b.d(k);
    least = select(k == 0 || !(size >= least), size, least);
    most = select(!(size <= most), size, most);
  }
  least > most * 0x1p-104 ? sweep_shifted(b, left, right) : sweep_unshifted(b, left, right);
}

// Which rows a sweep has rotated: `count` pairs, the kth of which is first + k · step and the next.
struct Swept {
  int32_t first = 0;
  int32_t step = 0;
  int32_t count = 0;
};

// Chooses each sweep's block and direction.
template <class T>
class Iteration {
 public:
  SAMEBITS_INLINE Iteration(double* diagonal, double* beside, int64_t size)
      : d_(diagonal), e_(beside), first_(size), last_(size - 1) {}

  // A band whose `last` is 0 once the matrix is diagonal.
  SAMEBITS_INLINE Band next(Swept& swept) {
    while (last_ > 0 && splits(last_ - 1)) --last_;
    int64_t first = last_;
    while (first > 0 && !splits(first - 1)) --first;
    // The direction holds until all of the block that chose it is done.
    if (last_ < first_) {
      first_ = first;
      step_ = abs(d_[first]) >= abs(d_[last_]) ? 1 : -1;
    }
    const int64_t start = step_ > 0 ? first : last_;
    swept = {static_cast<int32_t>(start), step_, static_cast<int32_t>(last_ - first)};
    return {d_ + start, e_ + start - (step_ < 0), step_, last_ - first};
  }

 private:
  // NaN splits too.
  SAMEBITS_INLINE bool splits(int64_t k) const {
    constexpr double kSquaredTolerance = kIsSingle<T> ? 0x1p-50 : 0x1p-102;
    const double limit = fma(abs(d_[k] * d_[k + 1]), kSquaredTolerance, kNegligible * kNegligible);
    if (e_[k] * e_[k] > limit) return false;
    e_[k] = 0;
    return true;
  }

  double* d_;
  double* e_;
  int64_t first_;
  int64_t last_;
  int32_t step_ = 1;
};

}  // namespace samebits::numerics
