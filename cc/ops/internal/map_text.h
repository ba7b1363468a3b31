// A map program as text, which is how a lowering gives one. Its statements end in semicolons:
//
//   in float64; exp $0; multiply %0 -0.5; less %1 $1; store %1; store %2 bool;
//
// `in` names the program's dtype, which is otherwise the one that the operands promote to. For half
// precision, the arithmetic is float32. A step is the name of a formula and then its arguments: an
// operand such as $0, an earlier step such as %0, or a number. `store` gives a result, in the
// program's dtype or in the one named. Two in a row that name a complex dtype give the real and
// the imaginary part of one result.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "samebits/ops/internal/map.h"

namespace samebits {

struct MapResults {
  static constexpr int kMost = 4;

  int count = 0;
  std::array<Map::Value, kMost> values;
  std::array<DType, kMost> dtypes;
};

// Takes a leading `in` off the text, and returns its dtype.
std::optional<DType> take_arithmetic(std::string_view& text);

// Adds the steps of the rest to the map of a program whose dtype is `dtype`.
MapResults add_steps(std::string_view text, std::span<const Map::Value> operands, DType dtype,
                     Map& map);

}  // namespace samebits
