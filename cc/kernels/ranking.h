// The order in which elements are chosen and searched, as integers called ranks.
//
// The two zeros are equal, and so are all NaNs. Only bits are compared, so one loop for each size
// of element serves every dtype.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "samebits/core/dtype.h"
#include "samebits/numerics/elements.h"

namespace samebits {

// A Word is the signed integer that holds an element's bits. Its rank lies within its range.
template <class Word>
using Rank = std::conditional_t<sizeof(Word) == 8, int64_t, int32_t>;

struct Ranking {
  Ranking() = default;

  // The largest number ranks highest, or else the smallest. NaN ranks above all, or below all.
  Ranking(DType dtype, bool largest, bool nan_highest) : word(size_of(dtype)) {
    const int64_t most = std::numeric_limits<int64_t>::max() >> (64 - 8 * word);
    flip = (info(dtype).kind == DTypeKind::kUnsigned ? ~most : 0) ^ (largest ? 0 : -1);
    nan = nan_highest ? most : ~most;
    infinity = dtype == DType::kFloat16    ? numerics::Float16::kInfinity
               : dtype == DType::kBFloat16 ? numerics::BFloat16::kInfinity
               : dtype == DType::kFloat32  ? int64_t{0xff} << numerics::kFractionBits<float>
               : dtype == DType::kFloat64  ? int64_t{0x7ff} << numerics::kFractionBits<double>
                                           : 0;
  }

  template <class Word>
  SAMEBITS_INLINE Rank<Word> of(Word bits) const {
    using R = Rank<Word>;
    if (infinity == 0) return bits ^ static_cast<R>(flip);
    const R magnitude = bits & std::numeric_limits<Word>::max();
    const R number = (bits < 0 ? -magnitude : magnitude) ^ static_cast<R>(flip);
    return magnitude > static_cast<R>(infinity) ? static_cast<R>(nan) : number;
  }

  // Calls function(Word{}).
  template <class Function>
  SAMEBITS_INLINE auto visit(const Function& function) const {
    if (word == 4) return function(int32_t{});
    if (word == 8) return function(int64_t{});
    return word == 2 ? function(int16_t{}) : function(int8_t{});
  }

  // The rank of data[offset].
  SAMEBITS_INLINE int64_t at(const void* data, int64_t offset) const {
    return visit(
        [&]<class Word>(Word) -> int64_t { return of(static_cast<const Word*>(data)[offset]); });
  }

  int64_t word = 4;      // The size of an element.
  int64_t flip = 0;      // The bits that are inverted.
  int64_t infinity = 0;  // Its bits, or 0 for integers.
  int64_t nan = 0;       // Its rank.
};

}  // namespace samebits
