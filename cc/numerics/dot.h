// The order of every dot product.
//
//   A leaf is an ascending chain of fused multiply-adds from +0, over kLeaf indices.
//   A group is kLeavesPerGroup consecutive leaves, added in order onto +0.
//   Groups are added in order onto +0. A bias is added last.
//
// A sum that starts at +0 is never -0, so trailing zeros change nothing and a kernel may pad.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

inline constexpr int kLeaf = 128;
inline constexpr int kLeavesPerGroup = 32;
inline constexpr int kGroup = kLeaf * kLeavesPerGroup;

// The dot product whose leaves are leaf(0) to leaf(count - 1). Tiled kernels keep the same sums in
// registers instead.
template <class T, class Leaf>
SAMEBITS_INLINE T add_leaves(int count, const Leaf& leaf) {
  T total(0);
  for (int first = 0; first < count; first += kLeavesPerGroup) {
    T group(0);
    for (int i = first; i < count && i < first + kLeavesPerGroup; ++i) group = group + leaf(i);
    total = total + group;
  }
  return total;
}

}  // namespace samebits::numerics
