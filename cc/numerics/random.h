// Random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and what is made from it.
//
// Block b of a draw is Philox of the counter (b, stream) under the key `seed`, low words first. It
// gives four float32 elements, one from each word, or two float64 ones, one from each pair of words
// with the low word first. An element's leading bits make a multiple u of 2^-digits in [0, 1).
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/erf.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

template <class W>
struct WideProduct {
  W high;
  W low;
};

SAMEBITS_INLINE WideProduct<uint32_t> multiply_wide(uint32_t a, uint32_t b) {
  const uint64_t product = uint64_t{a} * b;
  return {static_cast<uint32_t>(product >> 32), static_cast<uint32_t>(product)};
}

// Turns a counter into its random words. W is uint32_t or a vector of them.
template <class W, int Rounds = 10>
SAMEBITS_INLINE void philox(W (&words)[4], uint32_t key0, uint32_t key1) {
  const WideProduct<W> first = multiply_wide(words[0], 0xD2511F53U);
  const WideProduct<W> second = multiply_wide(words[2], 0xCD9E8D57U);
  words[0] = second.high ^ (words[1] ^ W(key0));
  words[1] = second.low;
  words[2] = first.high ^ (words[3] ^ W(key1));
  words[3] = first.low;
  if constexpr (Rounds > 1) philox<W, Rounds - 1>(words, key0 + 0x9E3779B9U, key1 + 0xBB67AE85U);
}

// The words of one block of a draw, as two pairs.
SAMEBITS_INLINE void philox_block(uint64_t seed, uint64_t stream, uint64_t block, uint64_t* pairs) {
  uint32_t words[4] = {static_cast<uint32_t>(block), static_cast<uint32_t>(block >> 32),
                       static_cast<uint32_t>(stream), static_cast<uint32_t>(stream >> 32)};
  philox(words, static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32));
  pairs[0] = uint64_t{words[1]} << 32 | words[0];
  pairs[1] = uint64_t{words[3]} << 32 | words[2];
}

// The spacing of u.
template <class T>
inline constexpr T kUniformStep = std::numeric_limits<T>::epsilon() / 2;

// u, from an element's bits. Both steps are exact.
template <class T>
SAMEBITS_INLINE T unit_uniform(Bits<T> bits) {
  constexpr int kUnused = 8 * sizeof(T) - std::numeric_limits<T>::digits;
  return static_cast<T>(static_cast<std::make_signed_t<Bits<T>>>(bits >> kUnused)) *
         kUniformStep<T>;
}

// These are pointwise formulas whose first input is u.

struct Uniform : Pointwise<1, 2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V u, V low, V high) {
    const V value = fma(u, high - low, low);
    return select(value < high, value, low);  // Rounding can reach the open end.
  }
};

// The quantile of first + u * span, which covers (-1, 1) evenly unless [low, high] cuts it.
struct Normal : Pointwise<1, 6> {
  template <class V>
  SAMEBITS_INLINE static V apply(V u, V first, V span, V mean, V deviation, V low, V high) {
    const V limit = V(1 - kUniformStep<Lane<V>>);
    const V z = normal_quantile(at_most(at_least(fma(u, span, first), -limit), limit));
    return at_most(at_least(fma(z, deviation, mean), low), high);
  }
};

struct Dropout : Pointwise<2, 2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V u, V x, V probability, V scale) {
    return x * select(u < probability, V(0), scale);
  }
};

using RandomFormulas = TypeList<Uniform, Normal, Dropout>;

}  // namespace samebits::numerics
