// This is integer work, so plain loops that the compiler vectorises can change no result.
#include "samebits/cpu/simd/select.h"

#include "samebits/cpu/simd/register.h"

namespace samebits::cpu::SAMEBITS_ISA {

template <class Word>
Bounds<Rank<Word>> rank_each(const Ranking& ranking, const Word* words, int count,
                             Rank<Word>* __restrict ranks) {
  using R = Rank<Word>;
  const Ranking copy = ranking;  // Which the compiler knows that the stores cannot change.
  R low = std::numeric_limits<Word>::max();
  R high = ~low;
  for (int i = 0; i < count; ++i) {
    const R rank = copy.of(words[i]);
    ranks[i] = rank;
    low = rank < low ? rank : low;
    high = rank > high ? rank : high;
  }
  return {low, high};
}

template <class R>
int count_from(R least, const R* ranks, int count) {
  R total = 0;
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) total += ranks[i] >= least ? 1 : 0;
  return static_cast<int>(total);
}

template <class R>
int find_from(R least, const R* ranks, int count, int* found) {
  int total = 0;
  int i = 0;
#if !defined(SAMEBITS_ISA_SCALAR)
  const typename Register<R>::Tag tag;
  for (; i + 64 <= count; i += 64) {
    uint64_t hits = 0;
    SAMEBITS_UNROLL for (int j = 0; j < 64; j += kLanes<R>) {
      uint64_t bits = 0;
      hn::StoreMaskBits(tag, hn::Ge(hn::LoadU(tag, ranks + i + j), hn::Set(tag, least)),
                        reinterpret_cast<uint8_t*>(&bits));
      hits |= bits << j;
    }
    for (; hits != 0; hits &= hits - 1) found[total++] = i + __builtin_ctzll(hits);
  }
#endif
  for (; i < count; ++i) {
    found[total] = i;
    total += ranks[i] >= least ? 1 : 0;
  }
  return total;
}

template <class R>
void improve(const R* ranks, int count, R place, R* __restrict best, R* __restrict places) {
  for (int i = 0; i < count; ++i) {
    // Places rise, so both are maxima, which need no masked store.
    const R own = ranks[i] > best[i] ? place : 0;
    places[i] = own > places[i] ? own : places[i];
    best[i] = ranks[i] > best[i] ? ranks[i] : best[i];
  }
}

template Bounds<int32_t> rank_each(const Ranking&, const int8_t*, int, int32_t*);
template Bounds<int32_t> rank_each(const Ranking&, const int16_t*, int, int32_t*);
template Bounds<int32_t> rank_each(const Ranking&, const int32_t*, int, int32_t*);
template Bounds<int64_t> rank_each(const Ranking&, const int64_t*, int, int64_t*);
template int count_from(int32_t, const int32_t*, int);
template int count_from(int64_t, const int64_t*, int);
template int find_from(int32_t, const int32_t*, int, int*);
template int find_from(int64_t, const int64_t*, int, int*);
template void improve(const int32_t*, int, int32_t, int32_t*, int32_t*);
template void improve(const int64_t*, int, int64_t, int64_t*, int64_t*);

}  // namespace samebits::cpu::SAMEBITS_ISA
