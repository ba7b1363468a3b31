// The order of every sum.
//
//   The terms are cut into blocks of kSumBlock.
//   Term i joins lane i mod kSumLanes of its block, ascending from +0.
//   Lanes fold by halves: lane j plus lane j + 16, then j + 8, and so on.
//   The blocks' sums are summed by the same rule.
//
// A sum that starts at +0 is never -0, so a kernel may pad with zeros or leave out empty lanes.
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

inline constexpr int kSumLanes = 32;
inline constexpr int kSumBlock = 4096;

// A reduction joins term(x) of each element onto kStart. OfBlocks reduces its blocks' results.
struct Sum {
  using OfBlocks = Sum;
  static constexpr float kStart = 0;
  static constexpr bool kAnyOrder = false;  // Whether every order of the terms gives one result.

  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return x;
  }
  template <class V>
  SAMEBITS_INLINE static V join(V a, V b) {
    return a + b;
  }
};

struct SumOfSquares : Sum {
  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return x * x;
  }
};

struct SumOfMagnitudes : Sum {
  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return abs(x);
  }
};

struct SumOfNumbers : Sum {
  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return select(x == x, x, V(0));  // NOLINT(misc-redundant-expression)
  }
};

// NaN if any element is.
template <class Choice, int kSign>
struct Extreme {
  using OfBlocks = Extreme;
  static constexpr float kStart = -kSign * std::numeric_limits<float>::infinity();
  static constexpr bool kAnyOrder = true;

  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return x;
  }
  template <class V>
  SAMEBITS_INLINE static V join(V a, V b) {
    return Choice::apply(a, b);
  }
};

using Greatest = Extreme<Maximum, 1>;
using Least = Extreme<Minimum, -1>;

struct LargestMagnitude : Greatest {
  template <class V>
  SAMEBITS_INLINE static V term(V x) {
    return abs(x);
  }
};

using Reductions =
    TypeList<Sum, SumOfSquares, SumOfMagnitudes, SumOfNumbers, Greatest, Least, LargestMagnitude>;

// What is stored of a reduction. Which zero is the extreme depends on the order, so both are +0.
template <class V>
SAMEBITS_INLINE V stored(V result) {
  return canonical(result + V(0));
}

// The result depends on the order if a term is NaN, and so does the sign of a zero.
struct Largest {
  static constexpr float kStart = -std::numeric_limits<float>::infinity();

  template <class V>
  SAMEBITS_INLINE static V join(V a, V b) {
    return at_least(b, a);  // The other way round, nvcc makes it the hardware's maximum.
  }
};

// Folds the first `used` > 0 of `Lanes` lanes by halves, in place.
template <class Reduction, int Lanes = kSumLanes, class V>
SAMEBITS_INLINE V fold(V* lanes, int used = Lanes) {
  if constexpr (Lanes == 1) {
    return lanes[0];
  } else {
    for (int j = 0; j + Lanes / 2 < used; ++j) {
      lanes[j] = Reduction::join(lanes[j], lanes[j + Lanes / 2]);
    }
    return fold<Reduction, Lanes / 2>(lanes, used < Lanes / 2 ? used : Lanes / 2);
  }
}

// The reduction of item(0) to item(count - 1), which are one block: 0 < count <= kSumBlock.
template <class Reduction, class V, class Item>
SAMEBITS_INLINE V reduce_block(int count, const Item& item) {
  V lanes[kSumLanes];
  lanes[0] = V(Reduction::kStart);
  for (int i = 0; i < count; ++i) {
    const V before = i < kSumLanes ? V(Reduction::kStart) : lanes[i % kSumLanes];
    lanes[i % kSumLanes] = Reduction::join(before, item(i));
  }
  return fold<Reduction>(lanes, count < kSumLanes ? count : kSumLanes);
}

// How many items are left of `count` for a block that starts at `first`.
SAMEBITS_INLINE int block_size(int64_t count, int64_t first) {
  return static_cast<int>(count - first < kSumBlock ? count - first : kSumBlock);
}

SAMEBITS_INLINE int64_t count_blocks(int64_t count) { return (count + kSumBlock - 1) / kSumBlock; }

// Three levels of blocks hold this many terms.
inline constexpr int64_t kMaxRowSize = int64_t{kSumBlock} * kSumBlock * kSumBlock;

}  // namespace samebits::numerics
