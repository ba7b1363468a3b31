// What pooling and resampling make of the terms of a window, which come one at a time.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>

#include "samebits/numerics/dot.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// Passes the sum of a leaf on to that of its group, and at the end of a group, that to the total.
template <class V>
SAMEBITS_INLINE void end_leaf(V& leaf, V& group, V& total, bool ends_group) {
  group = group + leaf;
  leaf = V(0);
  if (!ends_group) return;
  total = total + group;
  group = V(0);
}

// A dot product in the order of dot.h, for a caller that does not know how many terms will come.
template <class V>
class RunningDot {
 public:
  SAMEBITS_INLINE void add(V term) { advance(leaf_ + term); }
  SAMEBITS_INLINE void add(V weight, V term) { advance(fma(weight, term, leaf_)); }
  SAMEBITS_INLINE V result() const { return total_ + (group_ + leaf_); }

 private:
  SAMEBITS_INLINE void advance(V leaf) {
    leaf_ = leaf;
    if (++count_ % kLeaf == 0) [[unlikely]] {
      end_leaf(leaf_, group_, total_, count_ % kGroup == 0);
    }
  }

  V leaf_ = V(0);
  V group_ = V(0);
  V total_ = V(0);
  uint32_t count_ = 0;  // Which may wrap around, as kGroup divides 2^32.
};

// A maximum and its place, where NaN wins and the first among equals. The terms come last one
// first, so that one comparison settles ties, and -inf needs no care.
//
// A place is an integer in [0, 2^31), which travels as the bits of a lane. With no term it is -1.
template <class V>
class RunningMax {
 public:
  SAMEBITS_INLINE void add(V term, int64_t place) {
    const V here = as_lane(place);
    const auto stays = term < best_;
    best_ = select(stays, best_, term);
    place_ = select(stays, place_, here);
    nan_place_ = select(term == term, nan_place_, here);  // NOLINT(misc-redundant-expression)
  }

  SAMEBITS_INLINE V value() const {
    return select(nan_place_ < V(0), best_, V(std::numeric_limits<Lane<V>>::quiet_NaN()));
  }
  SAMEBITS_INLINE V place() const { return select(nan_place_ < V(0), place_, nan_place_); }

 private:
  SAMEBITS_INLINE static V as_lane(int64_t place) {
    return V(std::bit_cast<Lane<V>>(static_cast<Bits<Lane<V>>>(place)));
  }

  V best_ = V(-std::numeric_limits<Lane<V>>::infinity());
  V place_ = as_lane(-1);
  V nan_place_ = V(-1);  // No place has the sign bit.
};

// The integer that a lane of RunningMax::place holds.
template <class T>
SAMEBITS_INLINE int64_t place_in(T lane) {
  return std::bit_cast<std::make_signed_t<Bits<T>>>(lane);
}

}  // namespace samebits::numerics
