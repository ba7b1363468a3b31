// A register of float32 to and from 16-bit floats in memory, which need not be aligned.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/register.h"
#include "samebits/numerics/elements.h"

namespace samebits::cpu::SAMEBITS_ISA {

// H is numerics::Float16 or numerics::BFloat16. The bits are those of numerics::convert, except
// that `load` may quieten a float16 NaN, which arithmetic cannot tell. `load_exactly` does not.
template <class H>
struct Halves {
  using Raw = Register<float>::Raw;

#if defined(SAMEBITS_ISA_SCALAR)

  SAMEBITS_INLINE static Raw load(const H* from) { return static_cast<float>(load_one(from)); }
  SAMEBITS_INLINE static Raw load_exactly(const H* from) { return load(from); }
  SAMEBITS_INLINE static Raw load_first(const H* from, int64_t /*count*/) { return load(from); }
  SAMEBITS_INLINE static void store(Raw x, H* to) { *to = numerics::convert<H>(x); }

#else

  SAMEBITS_INLINE static Raw load(const H* from) { return widen(hn::LoadU(Short(), words(from))); }

  // The other lanes read as zero.
  SAMEBITS_INLINE static Raw load_first(const H* from, int64_t count) {
    return widen(hn::LoadN(Short(), words(from), count));
  }

  SAMEBITS_INLINE static Raw load_exactly(const H* from) {
    const Raw x = load(from);
    if constexpr (kIsBrain) return x;
    const auto bits = hn::PromoteTo(Long(), hn::LoadU(Short(), words(from)));
    const auto added = hn::AndNot(hn::ShiftLeft<23 - H::kFraction>(bits), hn::Set(Long(), 1 << 22));
    return hn::IfThenElse(x == x, x, hn::Xor(x, hn::BitCast(Tag(), added)));
  }

  SAMEBITS_INLINE static void store(Raw x, H* to) {
    const Raw tidy = hn::IfThenElse(x == x, x, hn::BitCast(Tag(), hn::Set(Long(), 0x7fc00000)));
    auto* const place = reinterpret_cast<uint16_t*>(to);
    if constexpr (kIsBrain) {
      const auto bits = hn::BitCast(Long(), tidy);
      const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(Long(), 1));
      const auto rounded = hn::ShiftRight<16>(bits + odd + hn::Set(Long(), 0x7fff));
      hn::StoreU(hn::TruncateTo(Short(), rounded), Short(), place);
    } else {
      hn::StoreU(hn::BitCast(Short(), hn::DemoteTo(Native(), tidy)), Short(), place);
    }
  }

 private:
  using Tag = Register<float>::Tag;
  using Long = hn::Rebind<uint32_t, Tag>;
  using Short = hn::Rebind<uint16_t, Tag>;
  using Native = hn::Rebind<hwy::float16_t, Tag>;
  static constexpr bool kIsBrain = std::is_same_v<H, numerics::BFloat16>;

  SAMEBITS_INLINE static const uint16_t* words(const H* from) {
    return reinterpret_cast<const uint16_t*>(from);
  }

  SAMEBITS_INLINE static Raw widen(hn::Vec<Short> bits) {
    if constexpr (kIsBrain) {
      return hn::BitCast(Tag(), hn::ShiftLeft<16>(hn::PromoteTo(Long(), bits)));
    } else {
      return hn::PromoteTo(Tag(), hn::BitCast(Native(), bits));
    }
  }

#endif
};

}  // namespace samebits::cpu::SAMEBITS_ISA
