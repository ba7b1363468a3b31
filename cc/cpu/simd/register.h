// One register of the instruction set that this file is being compiled for, and the operations on
// it that are exact. Nothing else in Highway may reach a result.
#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/numerics/lane.h"

#if !defined(SAMEBITS_ISA_SCALAR)
#include "hwy/highway.h"
#endif

namespace samebits::cpu::SAMEBITS_ISA {

// One element, which like a register's need not be aligned.
template <class T>
SAMEBITS_INLINE T load_one(const T* from) {
  T value;
  __builtin_memcpy(&value, static_cast<const void*>(from), sizeof(T));
  return value;
}

#if defined(SAMEBITS_ISA_SCALAR)

// Highway's own portable targets do not fuse MulAdd, so this one is plain C++.
inline constexpr Isa kIsa = Isa::kScalar;

template <class T>
struct Register {
  using Raw = T;
  using Mask = bool;

  SAMEBITS_INLINE static Raw set(T value) { return value; }
  SAMEBITS_INLINE static Raw load(const T* from) { return load_one(from); }
  SAMEBITS_INLINE static Raw load_first(const T* from, int64_t /*count*/) { return *from; }
  SAMEBITS_INLINE static void store(Raw x, T* to) { *to = x; }
  SAMEBITS_INLINE static void store_first(Raw x, T* to, int64_t /*count*/) { *to = x; }
  SAMEBITS_INLINE static Raw negate(Raw x) { return -x; }
  SAMEBITS_INLINE static Raw fma(Raw a, Raw b, Raw c) { return numerics::fma(a, b, c); }
  SAMEBITS_INLINE static Raw select(Mask mask, Raw yes, Raw no) { return mask ? yes : no; }
  SAMEBITS_INLINE static bool any(Mask mask) { return mask; }
  SAMEBITS_INLINE static Raw abs(Raw x) { return numerics::abs(x); }
  SAMEBITS_INLINE static Raw copysign(Raw x, Raw sign) { return numerics::copysign(x, sign); }
  SAMEBITS_INLINE static Raw sqrt(Raw x) { return numerics::sqrt(x); }
  SAMEBITS_INLINE static Raw add_bits(Raw a, Raw b) { return numerics::add_bits(a, b); }
  SAMEBITS_INLINE static Raw and_bits(Raw a, Raw b) { return numerics::and_bits(a, b); }
  SAMEBITS_INLINE static Raw shift_out_of_exponent(Raw x) {
    return numerics::shift_out_of_exponent(x);
  }
  SAMEBITS_INLINE static Raw shift_into_exponent(Raw x) { return numerics::shift_into_exponent(x); }
};

#else

namespace hn = hwy::HWY_NAMESPACE;

#if defined(SAMEBITS_ISA_AVX512)
inline constexpr Isa kIsa = Isa::kAvx512;
#elif defined(SAMEBITS_ISA_AVX2)
inline constexpr Isa kIsa = Isa::kAvx2;
#else
inline constexpr Isa kIsa = Isa::kNeon;
#endif
static_assert(HWY_TARGET == SAMEBITS_HWY_TARGET, "Highway has fallen back to another target");
static_assert(HWY_NATIVE_FMA, "MulAdd must round once");

template <class T>
struct Register {
  using Tag = hn::FixedTag<T, lanes<T>(kIsa)>;
  using Raw = hn::Vec<Tag>;
  using Mask = hn::Mask<Tag>;

  SAMEBITS_INLINE static Raw set(T value) { return hn::Set(Tag(), value); }
  SAMEBITS_INLINE static Raw load(const T* from) { return hn::LoadU(Tag(), from); }
  SAMEBITS_INLINE static Raw load_first(const T* from, int64_t count) {
    return hn::LoadN(Tag(), from, count);
  }
  SAMEBITS_INLINE static void store(Raw x, T* to) { hn::StoreU(x, Tag(), to); }
  SAMEBITS_INLINE static void store_first(Raw x, T* to, int64_t count) {
    // A masked store takes AMD's cores some twenty cycles, even with every lane on.
    count == lanes<T>(kIsa) ? store(x, to) : hn::StoreN(x, Tag(), to, count);
  }
  SAMEBITS_INLINE static Raw negate(Raw x) { return hn::Neg(x); }
  SAMEBITS_INLINE static Raw fma(Raw a, Raw b, Raw c) { return hn::MulAdd(a, b, c); }
  SAMEBITS_INLINE static Raw select(Mask mask, Raw yes, Raw no) {
    return hn::IfThenElse(mask, yes, no);
  }
  SAMEBITS_INLINE static bool any(Mask mask) { return !hn::AllFalse(Tag(), mask); }
  SAMEBITS_INLINE static Raw abs(Raw x) { return hn::Abs(x); }
  SAMEBITS_INLINE static Raw copysign(Raw x, Raw sign) { return hn::CopySign(x, sign); }
  SAMEBITS_INLINE static Raw sqrt(Raw x) { return hn::Sqrt(x); }
  SAMEBITS_INLINE static auto bits(Raw x) { return hn::BitCast(hn::RebindToUnsigned<Tag>(), x); }
  SAMEBITS_INLINE static Raw add_bits(Raw a, Raw b) {
    return hn::BitCast(Tag(), hn::Add(bits(a), bits(b)));
  }
  SAMEBITS_INLINE static Raw and_bits(Raw a, Raw b) { return hn::And(a, b); }
  SAMEBITS_INLINE static Raw shift_out_of_exponent(Raw x) {
    return hn::BitCast(Tag(), hn::ShiftRight<numerics::kFractionBits<T>>(bits(x)));
  }
  SAMEBITS_INLINE static Raw shift_into_exponent(Raw x) {
    return hn::BitCast(Tag(), hn::ShiftLeft<numerics::kFractionBits<T>>(bits(x)));
  }
};

#endif

template <class T>
inline constexpr int kLanes = lanes<T>(kIsa);

}  // namespace samebits::cpu::SAMEBITS_ISA
