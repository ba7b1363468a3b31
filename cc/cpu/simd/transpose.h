// Loading a register's worth of rows, turned on their side.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {

#if defined(SAMEBITS_ISA_SCALAR)

template <class T>
inline constexpr int kTransposed = 1;

template <class T, class S>
SAMEBITS_INLINE Vec<T> load_transposed_as(const S* from, int64_t /*stride*/) {
  return Vec<T>::load(reinterpret_cast<const T*>(from));
}

#else

// The elements in 16 bytes. Shuffles within 16 bytes are cheap on every instruction set, and the
// loads do the rest of the moving.
template <class T>
inline constexpr int kTransposed = 16 / sizeof(T);

// A register whose 16-byte block q comes from `from + q * gap`.
template <class Tag, class S>
SAMEBITS_INLINE hn::Vec<Tag> load_blocks(Tag tag, const S* from, int64_t gap) {
  using T = hn::TFromD<Tag>;
  constexpr int kBlocks = hn::MaxLanes(Tag()) / kTransposed<T>;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(tag, reinterpret_cast<const T*>(from));
  } else if constexpr (kBlocks == 2) {
    // A blend, since AMD's cores insert a block on only one of their four units.
    return hn::ConcatUpperLower(tag, hn::LoadDup128(tag, reinterpret_cast<const T*>(from + gap)),
                                hn::LoadDup128(tag, reinterpret_cast<const T*>(from)));
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + kBlocks / 2 * gap, gap),
                       load_blocks(half, from, gap));
  }
}

// Lane l of register i is the ith T from `from + l * stride`.
template <class T, class S>
SAMEBITS_INLINE Vec<T, kTransposed<T>> load_transposed_as(const S* from, int64_t stride) {
  const typename Register<T>::Tag tag;
  const auto row = [&](int i) {
    return load_blocks(tag, from + i * stride, kTransposed<T> * stride);
  };
  Vec<T, kTransposed<T>> result;
  const auto r0 = row(0);
  const auto r1 = row(1);
  if constexpr (kTransposed<T> == 2) {
    result.raw[0] = hn::InterleaveLower(tag, r0, r1);
    result.raw[1] = hn::InterleaveUpper(tag, r0, r1);
  } else {
    const hn::Repartition<double, decltype(tag)> pairs;
    const auto r2 = row(2);
    const auto r3 = row(3);
    const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(tag, r0, r1));
    const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(tag, r0, r1));
    const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(tag, r2, r3));
    const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(tag, r2, r3));
    result.raw[0] = hn::BitCast(tag, hn::InterleaveLower(pairs, low01, low23));
    result.raw[1] = hn::BitCast(tag, hn::InterleaveUpper(pairs, low01, low23));
    result.raw[2] = hn::BitCast(tag, hn::InterleaveLower(pairs, high01, high23));
    result.raw[3] = hn::BitCast(tag, hn::InterleaveUpper(pairs, high01, high23));
  }
  return result;
}

#endif

// Lane l of register i is from[l * stride + i].
template <class T>
SAMEBITS_INLINE Vec<T, kTransposed<T>> load_transposed(const T* from, int64_t stride) {
  return load_transposed_as<T>(from, stride);
}

}  // namespace samebits::cpu::SAMEBITS_ISA
