#include "samebits/cpu/simd/random.h"

#include <cstring>

#include "samebits/cpu/simd/register.h"
#include "samebits/numerics/random.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

#if defined(SAMEBITS_ISA_SCALAR)

constexpr int kBlocks = 1;

SAMEBITS_INLINE void philox_blocks(uint64_t seed, uint64_t stream, uint64_t first,
                                   uint64_t* pairs) {
  numerics::philox_block(seed, stream, first, pairs);
}

#else

constexpr int kRegisters = 2;
constexpr int kEach = kLanes<uint64_t>;
constexpr int kBlocks = kRegisters * kEach;
using Wide = hn::FixedTag<uint64_t, kEach>;
using Narrow = hn::Repartition<uint32_t, Wide>;

// One word of each of kBlocks blocks, in the low half of a 64-bit lane. That is where a wide
// multiplication wants it, and the high half is never read.
struct Words {
  Words() = default;
  SAMEBITS_INLINE explicit Words(uint32_t word) {
    for (auto& each : raw) each = hn::BitCast(Wide(), hn::Set(Narrow(), word));
  }

  SAMEBITS_INLINE friend Words operator^(Words a, Words b) {
    for (int i = 0; i < kRegisters; ++i) a.raw[i] = hn::Xor(a.raw[i], b.raw[i]);
    return a;
  }

  SAMEBITS_INLINE friend numerics::WideProduct<Words> multiply_wide(Words a, uint32_t b) {
    numerics::WideProduct<Words> product;
    for (int i = 0; i < kRegisters; ++i) {
      product.low.raw[i] = hn::MulEven(hn::BitCast(Narrow(), a.raw[i]), hn::Set(Narrow(), b));
      product.high.raw[i] = hn::ShiftRight<32>(product.low.raw[i]);
    }
    return product;
  }

  hn::Vec<Wide> raw[kRegisters];
};

// As numerics::philox_block, for kBlocks blocks.
SAMEBITS_INLINE void philox_blocks(uint64_t seed, uint64_t stream, uint64_t first,
                                   uint64_t* pairs) {
  Words words[4];
  for (int i = 0; i < kRegisters; ++i) {
    words[0].raw[i] = hn::Iota(Wide(), first + uint64_t{kEach} * i);
    words[1].raw[i] = hn::ShiftRight<32>(words[0].raw[i]);
  }
  words[2] = Words(static_cast<uint32_t>(stream));
  words[3] = Words(static_cast<uint32_t>(stream >> 32));
  numerics::philox(words, static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32));
  for (int i = 0; i < kRegisters; ++i, pairs += int64_t{2} * kEach) {
    const auto pair = [&](int low) {
      const auto high = hn::BitCast(Narrow(), hn::ShiftLeft<32>(words[low + 1].raw[i]));
      return hn::BitCast(Wide(), hn::OddEven(high, hn::BitCast(Narrow(), words[low].raw[i])));
    };
    hn::StoreInterleaved2(pair(0), pair(2), Wide(), pairs);
  }
}

#endif

}  // namespace

template <class T>
[[gnu::flatten]] void draw(uint64_t seed, uint64_t stream, int64_t first, int64_t count, T* out) {
  static_assert(std::endian::native == std::endian::little);
  constexpr int64_t kPerBlock = 16 / sizeof(T);
  alignas(64) uint64_t pairs[2 * kDrawChunk / kPerBlock];
  for (int64_t block = 0; block * kPerBlock < count; block += kBlocks) {
    philox_blocks(seed, stream, first / kPerBlock + block, pairs + 2 * block);
  }
  for (int64_t i = 0; i < count; ++i) {
    numerics::Bits<T> bits = 0;
    std::memcpy(&bits, reinterpret_cast<const char*>(pairs) + i * sizeof(T), sizeof(T));
    out[i] = numerics::unit_uniform<T>(bits);
  }
}

template void draw(uint64_t, uint64_t, int64_t, int64_t, float*);
template void draw(uint64_t, uint64_t, int64_t, int64_t, double*);

}  // namespace samebits::cpu::SAMEBITS_ISA
