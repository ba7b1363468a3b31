// The inner loops of a matrix product.
//
// The right operand is read in panels: a few registers' worth of columns, one row after another.
// The left operand is read where it lies, one broadcast element at a time.
#pragma once

#include <cstdint>
#include <type_traits>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/ending.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/elements.h"

namespace samebits::cpu {

// Two bfloat16 in the place of a float, as pairs.h has it.
struct Pair {
  float bits;
};

// What elements of type S are computed in: float, unless they are doubles.
template <class S>
using Wide = std::conditional_t<std::is_same_v<S, double>, double, float>;

// A full tile is kTileRows by one panel, which takes three quarters of the registers.
inline constexpr int kTileRows = 6;

constexpr int panel_registers(Isa isa) { return isa == Isa::kAvx2 ? 2 : 4; }

template <class T>
constexpr int64_t panel_width(Isa isa) {
  return int64_t{panel_registers(isa)} * lanes<T>(isa);
}

// Element (r, c) lies at data + c / width * panel_stride + r * row_stride + c % width. A row-major
// matrix is the case where panel_stride is the width.
template <class T>
struct Panels {
  T* data = nullptr;
  int64_t row_stride = 0;
  int64_t panel_stride = 0;
};

// Adds the leaves of a b onto c. The depth starts at a leaf's edge, and stays within one group.
// One panel at a time meets every row, so it runs fastest if a fits the L2 cache. T is float,
// double or, with AVX-512, Pair.
template <class T>
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;  // Rows are contiguous.
  int64_t a_stride;
  Panels<const T> b;  // Readable up to a whole register past the last column.
  Wide<T>* c;
  int64_t c_stride;
  bool resume;          // c holds the sum of earlier leaves. Otherwise it is not read.
  bool finish;          // These are the last leaves: add the bias, and store the canonical NaN.
  const Wide<T>* bias;  // Or none.
  // If given, element (i, j) of a is at a_starts[i] + a_steps[j], for kLeastListedRows or more.
  // The panels of b are then packed.
  const int64_t* a_starts = nullptr;
  const int64_t* a_steps = nullptr;
  // While a packed panel is multiplied, memory would idle. So it fetches the panel that follows it,
  // or else the source of the next one: the runs that start at `source`, `source_stride` apart.
  const T* source = nullptr;
  int64_t source_stride = 0;
  // For finished sums, in whose columns the block starts at `first_column`.
  const Ending* ending = nullptr;
  int64_t first_column = 0;
};

// From here on, any number of rows can be cut into tiles that are full or lack one row.
inline constexpr int kLeastListedRows = (kTileRows - 1) * (kTileRows - 2);

inline constexpr int kFewRows = 8;
inline constexpr int kFewHalfRows = 4;

// c = a b + bias for a few rows of a, a depth of one group at most, and a b that is contiguous
// along either dim. The columns are a multiple of a panel.
template <class S>
struct RowProduct {
  int64_t columns;
  int64_t depth;
  const Wide<S>* a;  // One column after another.
  Matrix<const S> b;
  Wide<S>* c;
  const Wide<S>* bias;
  int64_t rows = 1;  // At most kFewRows, or kFewHalfRows if b is in half precision.
  int64_t c_stride = 0;
};

// Copies a matrix into panels, padding its last register with zeros. Its register v becomes
// register first + v * step of the panels, which lets several matrices be interleaved.
template <class S>
struct Packing {
  Matrix<const S> from;
  int64_t rows;
  int64_t columns;
  Panels<Wide<S>> to;
  int64_t first = 0;
  int64_t step = 1;
};

SAMEBITS_DECLARE_PER_ISA(template <class T> void multiply(const Block<T>& block));
SAMEBITS_DECLARE_PER_ISA(template <class S> void multiply(const RowProduct<S>& product));
// `sums` starts at the first of the columns.
SAMEBITS_DECLARE_PER_ISA(void end_sums(const Ending& ending, Matrix<float> sums, int64_t rows,
                                       Range columns));
SAMEBITS_DECLARE_PER_ISA(template <class S> void pack(const Packing<S>& packing));

}  // namespace samebits::cpu
