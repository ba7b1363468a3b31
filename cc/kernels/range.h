// Integer arithmetic for cutting work into pieces.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits {

struct Range {
  SAMEBITS_INLINE constexpr int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

SAMEBITS_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
SAMEBITS_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
SAMEBITS_INLINE constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
SAMEBITS_INLINE constexpr int64_t larger(int64_t a, int64_t b) { return a < b ? b : a; }

// Piece `index` of [0, size) in `pieces` near-equal pieces, cut at multiples of `unit`.
SAMEBITS_INLINE constexpr Range piece(int64_t size, int64_t pieces, int64_t index,
                                      int64_t unit = 1) {
  const int64_t units = ceil_div(size, unit);
  const int64_t each = units / pieces;
  const int64_t extra = units % pieces;
  return {smaller(size, unit * (index * each + smaller(index, extra))),
          smaller(size, unit * ((index + 1) * each + smaller(index + 1, extra)))};
}

}  // namespace samebits
