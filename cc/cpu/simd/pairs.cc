#if defined(SAMEBITS_ISA_AVX512)

#include "samebits/cpu/simd/pairs.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/step.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu::avx512 {
namespace {

using numerics::BFloat16;
using Words = hn::FixedTag<uint32_t, kLanes<float>>;
using Shorts = hn::Repartition<uint16_t, Words>;

constexpr int64_t kL = kLanes<float>;
constexpr int64_t kPanel = panel_width<float>(kIsa);

// Stores registers of pairs, and keeps the least magnitude above zero among them.
class Writer {
 public:
  SAMEBITS_INLINE void store(hn::Vec<Words> pairs, Pair* to) {
    const auto halves = hn::BitCast(Shorts(), pairs);
    // Doubling drops the sign, and taking one away makes zero the largest.
    least_ = hn::Min(least_, halves + halves - hn::Set(Shorts(), 1));
    hn::StoreU(hn::BitCast(Register<float>::Tag(), pairs), Register<float>::Tag(), &to->bits);
  }

  // For pairs as they lie in memory, with the earlier element in the lower half.
  template <class V>
  SAMEBITS_INLINE void store_swapped(V pairs, Pair* to) {
    store(hn::RotateRight<16>(hn::BitCast(Words(), pairs)), to);
  }

  SAMEBITS_INLINE int least_exponent() const {
    return (hn::GetLane(hn::MinOfLanes(Shorts(), least_)) + 1) >> 8;
  }

 private:
  hn::Vec<Shorts> least_ = hn::Set(Shorts(), 0xffff);
};

// The first `count` elements, and then zeros.
template <class Tag>
SAMEBITS_INLINE hn::Vec<Tag> load_bits(Tag tag, const BFloat16* from, int64_t count) {
  const auto* const bits = reinterpret_cast<const uint16_t*>(from);
  return count >= int64_t{hn::MaxLanes(Tag())} ? hn::LoadU(tag, bits) : hn::LoadN(tag, bits, count);
}

SAMEBITS_INLINE Pair* register_at(const Panels<Pair>& to, int64_t row, uint64_t column) {
  return to.data + column / kPanel * to.panel_stride + row / 2 * to.row_stride + column % kPanel;
}

int pair_contiguous_rows(Matrix<const BFloat16> from, int64_t rows, int64_t columns,
                         Panels<Pair> to) {
  constexpr int64_t kRowsAhead = 16;
  Writer writer;
  for (int64_t r = 0; r < rows; r += 2) {
    const BFloat16* const first = from.at(r, 0);
    const bool is_whole = r + 1 < rows;
    for (int64_t j = 0; j < columns; j += kL) {
      const auto row = [&](int64_t i) {
        const hn::Half<Shorts> tag;
        return hn::PromoteTo(Words(), load_bits(tag, first + i * from.row_stride + j, columns - j));
      };
      // The rows are streams too short for the hardware. Two turns use up a line of each.
      prefetch(first, (kRowsAhead + (j / kL & 1)) * from.row_stride + j);
      writer.store(hn::ShiftLeft<16>(row(0)) | (is_whole ? row(1) : hn::Zero(Words())),
                   register_at(to, r, j));
    }
  }
  return writer.least_exponent();
}

int pair_contiguous_columns(Matrix<const BFloat16> from, int64_t rows, int64_t columns,
                            Panels<Pair> to) {
  constexpr int kPairs = kTransposed<float>;
  constexpr int64_t kRows = int64_t{2} * kPairs;
  Writer writer;
  for (int64_t j = 0; j < columns; j += kL) {
    const int64_t count = smaller(columns - j, kL);
    const auto turn = [&](const BFloat16* first, int64_t stride, int64_t r, int64_t left) {
      const auto turned = load_transposed_as<float>(first, stride);
      SAMEBITS_UNROLL for (int64_t i = 0; i < kPairs; ++i) {
        if (2 * i < left) writer.store_swapped(turned.raw[i], register_at(to, r + 2 * i, j));
      }
    };
    int64_t r = 0;
    for (; count == kL && r + kRows <= rows; r += kRows) {
      prefetch_quarter<kL>(from.at(r, j), from.column_stride, r / kRows, kL * from.column_stride);
      turn(from.at(r, j), from.column_stride, r, kRows);
    }
    for (; r < rows; r += kRows) {
      const hn::FixedTag<uint16_t, kRows> tag;
      uint16_t padded[kL][kRows] = {};
      for (int64_t l = 0; l < count; ++l) {
        hn::StoreU(load_bits(tag, from.at(r, j + l), rows - r), tag, padded[l]);
      }
      turn(reinterpret_cast<const BFloat16*>(padded), kRows, r, rows - r);
    }
  }
  return writer.least_exponent();
}

}  // namespace

bool probe_pairs() {
  // Only AMD's cores have been measured to gain from it, and to give these bits.
  if (!__builtin_cpu_is("amd") || !__builtin_cpu_supports("avx512bf16")) return false;
  uint64_t state = 0;
  const auto next = [&](uint32_t lowest_exponent) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const auto bits = static_cast<uint32_t>(state >> 48);
    return (bits & 0x87ff) + (lowest_exponent << 7);
  };
  // Chains of the smallest products that are allowed, of middling ones, and of ones that overflow.
  for (const uint32_t lowest_exponent : {71, 120, 177}) {
    Vec<float> sum(0);
    float expected = 0;
    for (int step = 0; step < 256; ++step) {
      uint32_t a = 0;
      uint32_t b = 0;
      for (int half = 0; half < 2; ++half) {
        a = a << 16 | next(lowest_exponent);
        b = b << 16 | next(lowest_exponent);
        expected =
            numerics::fma(std::bit_cast<float>(a << 16), std::bit_cast<float>(b << 16), expected);
      }
      sum = take_step<Pair>(Vec<float>(std::bit_cast<float>(a)),
                            Vec<float>(std::bit_cast<float>(b)), sum);
      if (hn::GetLane(sum.raw[0]) != expected) return false;
    }
  }
  return true;
}

int pair_rows(Matrix<const BFloat16> from, int64_t rows, int64_t columns, Panels<Pair> to) {
  return from.column_stride == 1 ? pair_contiguous_rows(from, rows, columns, to)
                                 : pair_contiguous_columns(from, rows, columns, to);
}

int pair_columns(Matrix<const BFloat16> from, int64_t rows, int64_t columns, Matrix<Pair> to) {
  Writer writer;
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t j = 0; j < columns; j += 2 * kL) {
      writer.store_swapped(load_bits(Shorts(), from.at(r, j), columns - j), to.at(r, j / 2));
    }
  }
  return writer.least_exponent();
}

}  // namespace samebits::cpu::avx512

#endif
