// Fourier transforms of rows, by the arithmetic of numerics/fourier.h.
//
// A row is read into a buffer of complex points, goes through a few steps, and is written. Each
// step fills another buffer from the last, so a device may lay the points out as it likes.
#pragma once

#include <cstdint>
#include <type_traits>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/fourier.h"

namespace samebits {

// Fills the leading entries of a table with roots of unity, rounded from float64. A table is an
// array of real parts, and `pitch` elements later one of imaginary parts.
struct RootsJob {
  static constexpr int kMostParts = 22;

  // The entries from the end of the part before, up to `end`. They are counted from `origin`.
  // Entry j * period + k is root j * k of `order`. In a chirp, entries d and period - d are
  // root d * d of `order` for each d below order / 2, and the others are zero.
  struct Part {
    int64_t origin;
    int64_t end;
    uint32_t period;
    uint32_t order;
    bool is_chirp;

    // Negative for a zero.
    SAMEBITS_INLINE int64_t exponent(int64_t entry) const {
      const auto i = static_cast<uint32_t>(entry - origin);
      if (!is_chirp) return int64_t{i / period} * (i % period);
      const int64_t distance = smaller(i, period - i);
      return 2 * distance < order ? distance * distance % order : -1;
    }
  };

  template <class V>
  SAMEBITS_INLINE static numerics::Complex<V> entry(V exponent, V order) {
    using numerics::select;
    const numerics::Complex<V> root = numerics::root_of_unity(exponent, order);
    return {select(exponent < V(0), V(0), root.real), select(exponent < V(0), V(0), root.imag)};
  }

  int64_t size() const { return part_count > 0 ? parts[part_count - 1].end : 0; }

  DType dtype = DType::kFloat32;
  void* table = nullptr;
  int64_t pitch = 0;
  int part_count = 0;
  Part parts[kMostParts] = {};
};
SAMEBITS_DECLARE_JOB(RootsJob);

// Where the points of rows lie, in real elements.
struct FourierRows {
  enum class Form : uint8_t {
    kPairs,     // Each has an imaginary part, `gap` after its real one.
    kReals,     // None has. They are read as zero.
    kSpectrum,  // Pairs, where point `period` - i is the conjugate of point i, and so 0 is real.
  };

  // Whether two rows lie closer than two points of one.
  SAMEBITS_INLINE bool are_columns() const {
    return starts.sizes[0] > 1 && starts.strides[0] < stride;
  }

  // The point that this one is, or is the conjugate of.
  SAMEBITS_INLINE int source(int i) const {
    return form == Form::kSpectrum && 2 * i > period ? period - i : i;
  }

  // The imaginary part of point i, from that of its source.
  template <class T>
  SAMEBITS_INLINE T imaginary(int i, T part) const {
    if (form == Form::kSpectrum && (i == 0 || 2 * i == period)) return 0;
    return conjugates != (source(i) != i) ? -part : part;
  }

  template <class T>
  SAMEBITS_INLINE T* row(int64_t index) const {
    return static_cast<T*>(data) + starts.offset(index);
  }

  template <class T>
  SAMEBITS_INLINE numerics::Complex<T> read(const T* row, int i) const {
    const T* const place = row + source(i) * stride;
    return {*place, form == Form::kReals ? T{0} : imaginary(i, place[gap])};
  }

  // A zero comes out positive.
  template <class V>
  SAMEBITS_INLINE static V scaled(V part, V scale) {
    using numerics::fma;
    return numerics::canonical(fma(part, scale, V(0)));
  }

  // `point` is the source of point i.
  template <class T>
  SAMEBITS_INLINE void write(T* row, int i, numerics::Complex<T> point, T scale) const {
    T* const place = row + i * stride;
    *place = scaled(point.real, scale);
    if (form != Form::kReals) place[gap] = scaled(imaginary(i, point.imag), scale);
  }

  void* data = nullptr;
  Layout starts;
  int64_t stride = 0;
  int64_t gap = 0;
  int count = 0;  // Of the points that are read or written.
  int period = 0;
  Form form = Form::kPairs;
  bool conjugates = false;
};

struct FourierStep {
  enum class Kind : uint8_t {
    // The forward transform of the job's `size` points. Before a stage, each of the subsequences
    // with a stride of size / done has its transform. The stage joins them `radix` at a time:
    // their points k go through a butterfly, where that of the jth is first multiplied by entry
    // j * done + k. The first stage multiplies nothing.
    kStages,
    // Point k is untangled from points k and `given` - k, with entry k. If the step has more
    // results than that, point `given` is point 0 again.
    kUntangle,
    // Point k or its conjugate, times entry k. From `given` on, the points are zero.
    kWeigh,
  };

  Kind kind;
  bool conjugates;
  int given;
  int results;
  int64_t origin;  // Of its entries in the table.
};

struct FourierJob {
  static constexpr int kMostStages = 19;
  static constexpr int kMostSteps = 6;

  DType dtype = DType::kFloat32;
  int64_t rows = 0;  // At least one.
  FourierRows input;
  FourierRows out;
  double scale = 1;  // It is rounded to the dtype, and multiplies what is written.
  const void* table = nullptr;
  int64_t pitch = 0;
  int size = 0;  // No step has more results than this, plus one.
  int stage_count = 0;
  int step_count = 0;
  uint8_t radices[kMostStages] = {};
  FourierStep steps[kMostSteps] = {};
};
SAMEBITS_DECLARE_JOB(FourierJob);

// Calls function(std::integral_constant<int, radix>()).
template <class Function>
SAMEBITS_INLINE void visit_radix(int radix, const Function& function) {
  if (radix == 4) return function(std::integral_constant<int, 4>());
  if (radix == 2) return function(std::integral_constant<int, 2>());
  if (radix == 3) return function(std::integral_constant<int, 3>());
  if (radix == 5) return function(std::integral_constant<int, 5>());
  function(std::integral_constant<int, 7>());
}

}  // namespace samebits
