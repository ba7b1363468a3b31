#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/ranking.h"

namespace samebits::cpu {

// The lowest and the highest of some ranks.
template <class R>
struct Bounds {
  R low;
  R high;
};

SAMEBITS_DECLARE_PER_ISA(template <class Word> Bounds<Rank<Word>> rank_each(
    const Ranking& ranking, const Word* words, int count, Rank<Word>* ranks));

// How many ranks are at least `least`.
SAMEBITS_DECLARE_PER_ISA(template <class R> int count_from(R least, const R* ranks, int count));

// The same, and lists their positions.
SAMEBITS_DECLARE_PER_ISA(template <class R>
                         int find_from(R least, const R* ranks, int count, int* found));

// Where a rank is above the best so far, it becomes the best, and `place` that one's place.
SAMEBITS_DECLARE_PER_ISA(template <class R>
                         void improve(const R* ranks, int count, R place, R* best, R* places));

}  // namespace samebits::cpu
