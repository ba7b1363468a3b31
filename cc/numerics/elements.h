// The C++ type of each dtype, and conversions for the 16-bit floats. They are built from integer
// work and IEEE arithmetic, so no device needs half-precision instructions.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

template <int FractionBits>
struct Half {
  static constexpr int kFraction = FractionBits;
  static constexpr int kBias = (1 << (14 - kFraction)) - 1;
  static constexpr uint32_t kInfinity = 0x8000 - (1 << kFraction);

  // The nearest to x, which is not NaN, with ties to even. A double that went by way of float would
  // round twice.
  template <std::floating_point T>
  SAMEBITS_INLINE static Half nearest(T x) {
    using Word = Bits<T>;
    const auto word = std::bit_cast<Word>(x);
    if constexpr (kIsSingle<T> && kBias == 127) {
      return {static_cast<uint16_t>((word + 0x7fff + (word >> 16 & 1)) >> 16)};
    } else {
      constexpr int kDigits = kFractionBits<T>;
      constexpr Word kLowest = std::numeric_limits<T>::max_exponent - kBias;
      const T magnitude = at_most(abs(x), constant<T>(0x1p20F, 0x1p200));
      const Word own = std::bit_cast<Word>(magnitude) >> kDigits;
      const Word exponent = own < kLowest ? kLowest : own;
      // The last place of `shifter` is that of the result, so the addition does the rounding.
      const Word shifter = (exponent + kDigits - kFraction) << kDigits;
      const Word units = std::bit_cast<Word>(magnitude + std::bit_cast<T>(shifter)) - shifter;
      const Word rounded = ((exponent - kLowest) << kFraction) + units;
      const Word sign = word >> (8 * sizeof(T) - 1) << 15;
      return {static_cast<uint16_t>(sign | (rounded < kInfinity ? rounded : kInfinity))};
    }
  }

  SAMEBITS_INLINE explicit operator float() const {
    if constexpr (kBias == 127) {
      return std::bit_cast<float>(uint32_t{bits} << 16);
    } else {
      constexpr auto kRebias = std::bit_cast<float>(uint32_t{2 * 127 - kBias} << 23);
      const uint32_t magnitude = bits & 0x7fffU;
      const float finite = std::bit_cast<float>(magnitude << (23 - kFraction)) * kRebias;
      const uint32_t top = magnitude >= kInfinity ? 0x7f800000U : 0U;
      return std::bit_cast<float>(std::bit_cast<uint32_t>(finite) | top | (bits & 0x8000U) << 16);
    }
  }

  uint16_t bits;
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;

template <class T>
struct Complex {
  T real;
  T imag;
};

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <class T>
inline constexpr bool kIsComplex =
    std::is_same_v<T, Complex<float>> || std::is_same_v<T, Complex<double>>;

// In the order of DType. A bool is a byte.
using Elements =
    TypeList<uint8_t, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
             Float16, BFloat16, float, double, Complex<float>, Complex<double>>;

// x rounded once to a floating type.
template <class T>
SAMEBITS_INLINE T round_to(double x) {
  if constexpr (kIsHalf<T>) {
    return T::nearest(x);
  } else {
    return static_cast<T>(x);
  }
}

template <std::floating_point T>
SAMEBITS_INLINE bool is_finite(T x) {
  return abs(x) <= std::numeric_limits<T>::max();
}

// A bool that is stored. Any byte but 0 would be true.
enum class Truth : uint8_t {};

// The leading part of Elements, to load from. And the same to store to, where integers of one width
// are alike.
using RealElements = TypeList<uint8_t, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t,
                              uint32_t, uint64_t, Float16, BFloat16, float, double>;
using StoredElements = TypeList<Truth, int8_t, int16_t, int32_t, int64_t, int8_t, int16_t, int32_t,
                                int64_t, Float16, BFloat16, float, double>;

// `yes` if the condition holds, and else `no`. Compilers turn a plain choice into a branch around
// the conversion before it, and then leave the loop unvectorised.
template <class Word>
SAMEBITS_INLINE Word blend(bool condition, Word yes, Word no) {
  const Word mask = Word{0} - Word{condition};
  return (yes & mask) | (no & ~mask);
}

// A conversion to or from float or double, with one rounding at most. A number is truncated to an
// int64, saturating and with 0 for NaN, and a narrower integer wraps from that. A NaN keeps its
// bits within a type, and from half precision to float.
template <class To, class From>
SAMEBITS_INLINE To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (kIsHalf<From>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (std::integral<From>) {
    return static_cast<To>(x);
  } else if constexpr (std::floating_point<To>) {
    const auto bits = std::bit_cast<Bits<To>>(static_cast<To>(x));
    constexpr auto kNan = std::bit_cast<Bits<To>>(std::numeric_limits<To>::quiet_NaN());
    return std::bit_cast<To>(blend(x == x, bits, kNan));  // NOLINT(misc-redundant-expression)
  } else if constexpr (kIsHalf<To>) {
    constexpr auto kNan = static_cast<uint16_t>(To::kInfinity | 1U << (To::kFraction - 1));
    return x == x ? To::nearest(x) : To{kNan};  // NOLINT(misc-redundant-expression)
  } else if constexpr (std::is_same_v<To, Truth>) {
    return static_cast<Truth>(x == 0 ? 0 : 1);
  } else {
    using Limits = std::numeric_limits<int64_t>;
    const auto fitting = std::bit_cast<From>(
        blend<Bits<From>>(abs(x) < From{0x1p63F}, std::bit_cast<Bits<From>>(x), 0));
    const auto whole = static_cast<int64_t>(static_cast<double>(fitting));
    return static_cast<To>(
        blend(x >= From{0x1p63F}, Limits::max(), blend(x <= From{-0x1p63F}, Limits::min(), whole)));
  }
}

}  // namespace samebits::numerics
