// The walkers that the formulas of numerics/rows.h run on.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/sum.h"

namespace samebits::cpu::SAMEBITS_ISA {

// A stretch of vec.h, as the `at` of a formula.
template <class Stretch>
struct At : Stretch {
  template <class Number>
  SAMEBITS_INLINE typename Stretch::V operator()(Number number) const {
    return typename Stretch::V(number);
  }
};

template <class T, int N = 2, class Body>
SAMEBITS_INLINE void for_each_at(int64_t count, const Body& body) {
  for_each_stretch<T, N>(count,
                         [&]<class Stretch>(Stretch stretch) { body(At<Stretch>{stretch}); });
}

template <class T>
inline constexpr T kLaneNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

// The reduction of term(at) over one block: the `count` elements from `first`.
template <class Reduction, class T, class Term>
SAMEBITS_INLINE T reduce_stretches(int64_t first, int count, const Term& term) {
  using numerics::kSumLanes;
  using Pair = Vec<T, 2>;
  using One = Vec<T>;
  constexpr int kPairs = kSumLanes / Pair::kSize;
  Pair pairs[kPairs];
  for (Pair& pair : pairs) pair = Pair(Reduction::kStart);
  int done = 0;
  for (; done + kSumLanes <= count; done += kSumLanes) {
    for (int i = 0; i < kPairs; ++i) {
      const At<Whole<T, 2>> at{{first + done + i * Pair::kSize}};
      pairs[i] = Reduction::join(pairs[i], term(at));
    }
  }

  // A copy, since the tail's indexing would keep the loop above out of registers.
  One registers[2 * kPairs];
  for (int i = 0; i < 2 * kPairs; ++i) registers[i].raw[0] = pairs[i / 2].raw[i % 2];
  for (One* next = registers; done < count; done += kLanes<T>, ++next) {
    const int left = count - done < kLanes<T> ? count - done : kLanes<T>;
    const One joined = Reduction::join(*next, term(At<Partial<T>>{{first + done, left}}));
    *next = select(One::load(kLaneNumbers<T>) < One(static_cast<T>(left)), joined, *next);
  }
  T lanes[kLanes<T>];
  numerics::fold<Reduction, 2 * kPairs>(registers).store(lanes);
  return numerics::fold<Reduction, kLanes<T>>(lanes);
}

// The two levels of numerics/sum.h above the first, which take the blocks' results one at a time.
template <class Reduction, class V>
class UpperLevels {
 public:
  // After the last block's result, this returns the whole reduction.
  [[gnu::noinline]] V add(V value, bool is_last) {
    using numerics::kSumLanes;
    for (Level& level : levels_) {
      V& lane = level.lanes[level.count % kSumLanes];
      lane = Reduction::join(level.count < kSumLanes ? V(Reduction::kStart) : lane, value);
      if (++level.count < numerics::kSumBlock && !is_last) break;
      value =
          numerics::fold<Reduction>(level.lanes, level.count < kSumLanes ? level.count : kSumLanes);
      level.count = 0;
    }
    return value;
  }

 private:
  struct Level {
    V lanes[numerics::kSumLanes];
    int count = 0;
  };

  Level levels_[2];
};

// The reduction of 0 < size <= kMaxRowSize terms. block(first, count) gives that of one block. It
// is called from one place, since each call is inlined whole.
template <class Reduction, class V, class Block>
SAMEBITS_INLINE V reduce_blocks(int64_t size, const Block& block) {
  using numerics::kSumBlock;
  UpperLevels<Reduction, V> levels;
  for (int64_t first = 0;; first += kSumBlock) {
    const V value = block(first, numerics::block_size(size, first));
    if (size <= kSumBlock) return value;
    const bool is_last = size - first <= kSumBlock;
    const V total = levels.add(value, is_last);
    if (is_last) return total;
  }
}

// One contiguous row, with its elements side by side in registers.
template <class T>
struct Row {
  template <class Reduction, class Term>
  SAMEBITS_INLINE T reduce(const Term& term) const {
    return reduce_blocks<Reduction, T>(size, [&](int64_t first, int count) {
      return reduce_stretches<Reduction, T>(first, count, term);
    });
  }
  SAMEBITS_INLINE T sum(const auto& term) const { return reduce<numerics::Sum>(term); }
  SAMEBITS_INLINE T largest(const auto& term) const { return reduce<numerics::Largest>(term); }
  SAMEBITS_INLINE void each(const auto& body) const { for_each_at<T>(size, body); }
  SAMEBITS_INLINE void only(int64_t /*element*/, const auto& body) const { body(); }

  int64_t index;
  int64_t size;
  int64_t offset;
};

// Neighbouring rows whose elements are `stride` apart, with a row in each lane of a stretch.
template <class Stretch>
struct Rows {
  using V = typename Stretch::V;

  SAMEBITS_INLINE At<Stretch> at(int64_t element) const {
    At<Stretch> moved{stretch};
    moved.start += element * stride;
    return moved;
  }
  SAMEBITS_INLINE V sum(const auto& term) const {
    return reduce_blocks<numerics::Sum, V>(size, [&](int64_t first, int count) {
      return numerics::reduce_block<numerics::Sum, V>(count,
                                                      [&](int i) { return term(at(first + i)); });
    });
  }
  SAMEBITS_INLINE V largest(const auto& term) const {
    V top(numerics::Largest::kStart);
    each([&](auto element) { top = numerics::Largest::join(top, term(element)); });
    return top;
  }
  SAMEBITS_INLINE void each(const auto& body) const {
    for (int64_t i = 0; i < size; ++i) body(at(i));
  }

  Stretch stretch;
  int64_t size;
  int64_t stride;
  int64_t offset;
};

}  // namespace samebits::cpu::SAMEBITS_ISA
