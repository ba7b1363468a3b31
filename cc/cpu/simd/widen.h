// Loading a product's operand as the type that it is computed in, whatever it is stored as. Nothing
// needs to be aligned.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/halves.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {

template <class S>
SAMEBITS_INLINE Wide<S> widen_one(const S* from) {
  return numerics::convert<Wide<S>>(load_one(from));
}

template <int N = 1, class S>
SAMEBITS_INLINE Vec<Wide<S>, N> widen(const S* from) {
  if constexpr (numerics::kIsHalf<S>) {
    Vec<float, N> result;
    SAMEBITS_UNROLL for (int i = 0; i < N; ++i) {
      result.raw[i] = Halves<S>::load(from + i * kLanes<float>);
    }
    return result;
  } else {
    return Vec<S, N>::load(from);
  }
}

// The first (0) or the second (1) of the two halves that each lane holds.
template <class H, int Which>
SAMEBITS_INLINE Register<float>::Raw widen_in_lanes(Register<float>::Raw pairs) {
#if defined(SAMEBITS_ISA_SCALAR)
  const auto bits = static_cast<uint16_t>(std::bit_cast<uint32_t>(pairs) >> 16 * Which);
  return static_cast<float>(H{bits});
#else
  const Register<float>::Tag tag;
  const hn::Rebind<uint32_t, decltype(tag)> words;
  const auto bits = hn::BitCast(words, pairs);
  if constexpr (std::is_same_v<H, numerics::BFloat16>) {
    return hn::BitCast(tag, Which == 0 ? hn::ShiftLeft<16>(bits) : bits & hn::Set(words, ~0xffffU));
  } else {
    const auto halves = hn::TruncateTo(hn::Rebind<uint16_t, decltype(tag)>(),
                                       Which == 0 ? bits : hn::ShiftRight<16>(bits));
    return hn::PromoteTo(tag, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(tag)>(), halves));
  }
#endif
}

template <class S>
inline constexpr int kWidenedRows = kTransposed<Wide<S>> * (numerics::kIsHalf<S> ? 2 : 1);

// Lane l of register i is from[l * stride + i]. Halves are turned two at a time, as one float.
template <class S>
SAMEBITS_INLINE Vec<Wide<S>, kWidenedRows<S>> widen_transposed(const S* from, int64_t stride) {
  const auto turned = load_transposed_as<Wide<S>>(from, stride);
  if constexpr (numerics::kIsHalf<S>) {
    Vec<float, kWidenedRows<S>> result;
    SAMEBITS_UNROLL for (int i = 0; i < kTransposed<float>; ++i) {
      result.raw[2 * i] = widen_in_lanes<S, 0>(turned.raw[i]);
      result.raw[2 * i + 1] = widen_in_lanes<S, 1>(turned.raw[i]);
    }
    return result;
  } else {
    return turned;
  }
}

}  // namespace samebits::cpu::SAMEBITS_ISA
