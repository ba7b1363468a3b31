// The vocabulary of every formula.
//
// A formula is a template over V, which is float, double or a SIMD vector of either. Beside
// + - * / and comparisons it uses only the functions below. A vector type supplies its own, found
// by argument-dependent lookup, with the same meaning in each lane.
#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>

#if defined(__CUDACC__)
#define SAMEBITS_INLINE __host__ __device__ __forceinline__
#if defined(__CUDA_ARCH__)
#define SAMEBITS_UNROLL _Pragma("unroll")
#else
#define SAMEBITS_UNROLL  // nvcc hands a shared function to the host's compiler too.
#endif
#else
// Always inlined, so that no copy built for one instruction set is left for the linker to share.
#define SAMEBITS_INLINE [[gnu::always_inline]] inline
#define SAMEBITS_UNROLL _Pragma("GCC unroll 32")
#endif

// For a loop of which nvcc would make several copies, to no gain.
#if defined(__CUDA_ARCH__)
#define SAMEBITS_ROLLED _Pragma("unroll 1")
#else
#define SAMEBITS_ROLLED
#endif

namespace samebits::numerics {

template <class V>
struct LaneOf {
  using Type = typename V::Lane;
};
template <std::floating_point T>
struct LaneOf<T> {
  using Type = T;
};

// float or double.
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class V>
inline constexpr bool kIsSingle = std::is_same_v<Lane<V>, float>;

template <class T>
using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

template <class T>
inline constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;

// a * b + c, rounded once.
template <std::floating_point T>
SAMEBITS_INLINE T fma(T a, T b, T c) {
  return std::fma(a, b, c);
}

template <std::floating_point T>
SAMEBITS_INLINE T select(bool condition, T yes, T no) {
  return condition ? yes : no;
}

template <std::floating_point T>
SAMEBITS_INLINE T abs(T x) {
  return std::fabs(x);
}

template <std::floating_point T>
SAMEBITS_INLINE T copysign(T magnitude, T sign) {
  return std::copysign(magnitude, sign);
}

template <std::floating_point T>
SAMEBITS_INLINE T sqrt(T x) {
  return std::sqrt(x);
}

// Integer work on the bits of two numbers.
template <std::floating_point T>
SAMEBITS_INLINE T add_bits(T a, T b) {
  return std::bit_cast<T>(std::bit_cast<Bits<T>>(a) + std::bit_cast<Bits<T>>(b));
}

template <std::floating_point T>
SAMEBITS_INLINE T and_bits(T a, T b) {
  return std::bit_cast<T>(std::bit_cast<Bits<T>>(a) & std::bit_cast<Bits<T>>(b));
}

// The number whose low bits are x's sign and exponent field.
template <std::floating_point T>
SAMEBITS_INLINE T shift_out_of_exponent(T x) {
  return std::bit_cast<T>(std::bit_cast<Bits<T>>(x) >> kFractionBits<T>);
}

// The number whose exponent field is the low bits of x's fraction.
template <std::floating_point T>
SAMEBITS_INLINE T shift_into_exponent(T x) {
  return std::bit_cast<T>(std::bit_cast<Bits<T>>(x) << kFractionBits<T>);
}

// A constant that is written once for each precision.
template <class V>
SAMEBITS_INLINE V constant(float single, double twice) {
  if constexpr (kIsSingle<V>) {
    return V(single);
  } else {
    return V(twice);
  }
}

// x, with any NaN replaced by the one that results store: positive, quiet, no payload. Hardware
// disagrees on the NaN that it produces, so every arithmetic result passes through here.
template <class V>
SAMEBITS_INLINE V canonical(V x) {
  constexpr Lane<V> kNan = std::numeric_limits<Lane<V>>::quiet_NaN();
  return select(x == x, x, V(kNan));  // NOLINT(misc-redundant-expression)
}

// Limits built from a compare, which let a NaN in x through on every device.
template <class V>
SAMEBITS_INLINE V at_least(V x, V limit) {
  return select(x < limit, limit, x);
}

template <class V>
SAMEBITS_INLINE V at_most(V x, V limit) {
  return select(x > limit, limit, x);
}

// c0 + x * (c1 + x * (c2 + ...)), one fused multiply-add for each step.
template <class V, class... Rest>
SAMEBITS_INLINE V horner(V x, Lane<V> c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return V(c0);
  } else {
    return fma(horner(x, rest...), x, V(c0));
  }
}

}  // namespace samebits::numerics
