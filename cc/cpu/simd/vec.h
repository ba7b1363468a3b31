// The SIMD type that formulas run on.
#pragma once

#include <cstdint>
#include <utility>

#include "samebits/cpu/simd/register.h"
#include "samebits/numerics/lane.h"

// A `Type` whose register i is `expression`.
#define SAMEBITS_EACH_REGISTER(Type, expression) \
  Type result;                                   \
  ((result.raw[i] = (expression)), ...);         \
  return result

namespace samebits::cpu::SAMEBITS_ISA {

// N registers in step. A formula is one long chain of dependent operations, so running it on
// several registers at once is what keeps the processor's pipelines full.
template <class T, int N = 1, class Indices = std::make_integer_sequence<int, N>>
struct Vec;

// A pack of indices stands in for loops over the registers. With loops, the compiler keeps each
// value in memory until it has inlined a whole formula, and takes twice as long.
template <class T, int N, int... i>
struct Vec<T, N, std::integer_sequence<int, i...>> {
  using Lane = T;
  using R = Register<T>;
  static constexpr int kSize = N * kLanes<T>;

  struct Mask {
    typename R::Mask raw[N];

    SAMEBITS_INLINE friend bool any(Mask mask) { return (R::any(mask.raw[i]) || ...); }
  };

  Vec() = default;
  SAMEBITS_INLINE explicit Vec(T value) { ((raw[i] = R::set(value)), ...); }

  // Register i comes from `from + i * gap`.
  SAMEBITS_INLINE static Vec load(const T* from, int64_t gap = kLanes<T>) {
    SAMEBITS_EACH_REGISTER(Vec, R::load(from + i * gap));
  }
  SAMEBITS_INLINE void store(T* to) const { (R::store(raw[i], to + i * kLanes<T>), ...); }

  SAMEBITS_INLINE friend Vec operator+(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, a.raw[i] + b.raw[i]);
  }
  SAMEBITS_INLINE friend Vec operator-(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, a.raw[i] - b.raw[i]);
  }
  SAMEBITS_INLINE friend Vec operator*(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, a.raw[i] * b.raw[i]);
  }
  SAMEBITS_INLINE friend Vec operator/(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, a.raw[i] / b.raw[i]);
  }
  SAMEBITS_INLINE friend Vec operator-(Vec x) { SAMEBITS_EACH_REGISTER(Vec, R::negate(x.raw[i])); }
  SAMEBITS_INLINE friend Mask operator<(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Mask, a.raw[i] < b.raw[i]);
  }
  SAMEBITS_INLINE friend Mask operator>(Vec a, Vec b) { return b < a; }
  SAMEBITS_INLINE friend Mask operator==(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Mask, a.raw[i] == b.raw[i]);
  }
  SAMEBITS_INLINE friend Vec fma(Vec a, Vec b, Vec c) {
    SAMEBITS_EACH_REGISTER(Vec, R::fma(a.raw[i], b.raw[i], c.raw[i]));
  }
  SAMEBITS_INLINE friend Vec select(Mask mask, Vec yes, Vec no) {
    SAMEBITS_EACH_REGISTER(Vec, R::select(mask.raw[i], yes.raw[i], no.raw[i]));
  }
  SAMEBITS_INLINE friend Vec abs(Vec x) { SAMEBITS_EACH_REGISTER(Vec, R::abs(x.raw[i])); }
  SAMEBITS_INLINE friend Vec copysign(Vec x, Vec sign) {
    SAMEBITS_EACH_REGISTER(Vec, R::copysign(x.raw[i], sign.raw[i]));
  }
  SAMEBITS_INLINE friend Vec sqrt(Vec x) { SAMEBITS_EACH_REGISTER(Vec, R::sqrt(x.raw[i])); }
  SAMEBITS_INLINE friend Vec add_bits(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, R::add_bits(a.raw[i], b.raw[i]));
  }
  SAMEBITS_INLINE friend Vec and_bits(Vec a, Vec b) {
    SAMEBITS_EACH_REGISTER(Vec, R::and_bits(a.raw[i], b.raw[i]));
  }
  SAMEBITS_INLINE friend Vec shift_out_of_exponent(Vec x) {
    SAMEBITS_EACH_REGISTER(Vec, R::shift_out_of_exponent(x.raw[i]));
  }
  SAMEBITS_INLINE friend Vec shift_into_exponent(Vec x) {
    SAMEBITS_EACH_REGISTER(Vec, R::shift_into_exponent(x.raw[i]));
  }

  typename R::Raw raw[N];
};

#undef SAMEBITS_EACH_REGISTER

// A stretch of a row that a loop's body loads and stores: N whole registers.
template <class T, int N>
struct Whole {
  using V = Vec<T, N>;
  SAMEBITS_INLINE V load(const T* row) const { return V::load(row + start); }
  SAMEBITS_INLINE void store(V x, T* row) const { x.store(row + start); }

  int64_t start;
};

// The same for the end of a row: `count` lanes of one register. The others read as zero.
template <class T>
struct Partial {
  using V = Vec<T>;
  SAMEBITS_INLINE V load(const T* row) const {
    V x;
    x.raw[0] = V::R::load_first(row + start, count);
    return x;
  }
  SAMEBITS_INLINE void store(V x, T* row) const { V::R::store_first(x.raw[0], row + start, count); }

  int64_t start;
  int64_t count;
};

// Covers [0, count) with calls of body(stretch), so that a row's end runs the same code as the
// rest.
template <class T, int N, class Body>
SAMEBITS_INLINE void for_each_stretch(int64_t count, const Body& body) {
  int64_t start = 0;
  for (; start + Vec<T, N>::kSize <= count; start += Vec<T, N>::kSize) body(Whole<T, N>{start});
  for (; start < count; start += kLanes<T>) {
    body(Partial<T>{start, count - start < kLanes<T> ? count - start : kLanes<T>});
  }
}

}  // namespace samebits::cpu::SAMEBITS_ISA
