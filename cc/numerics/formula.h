// The shape of an elementwise formula, whose `apply` takes its tensor inputs and then its scalars.
#pragma once

#include <utility>

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

template <int Inputs, int Scalars = 0>
struct Pointwise {
  static constexpr int kInputs = Inputs;
  static constexpr int kScalars = Scalars;
  static constexpr bool kMoves = false;   // Whether its result is one of its inputs, bit for bit.
  static constexpr bool kIsLong = false;  // Whether it fills a CPU's registers by itself.
};

template <class Formula, class V, int... Index>
SAMEBITS_INLINE V evaluate(const V* arguments, std::integer_sequence<int, Index...>) {
  const V result = Formula::apply(arguments[Index]...);
  return Formula::kMoves ? result : canonical(result);
}

// The value that a kernel stores, given the formula's inputs and scalars in one array.
template <class Formula, class V>
SAMEBITS_INLINE V evaluate(const V* arguments) {
  return evaluate<Formula>(arguments,
                           std::make_integer_sequence<int, Formula::kInputs + Formula::kScalars>());
}

}  // namespace samebits::numerics
