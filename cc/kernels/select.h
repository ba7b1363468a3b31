// Choosing the elements that rank highest, and searching among sorted ones.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/ranking.h"

namespace samebits {

// The first 0 < k <= size elements of each of rows > 0 rows, in falling order of rank, and among
// equals in rising order of place. Both results are row-major, of shape (rows / inner, k, inner).
struct SelectJob {
  SAMEBITS_INLINE const void* start_of(int64_t row) const {
    return static_cast<const char*>(input) + across.offset(row) * ranking.word;
  }

  SAMEBITS_INLINE int64_t rank_at(const void* start, int64_t place) const {
    return ranking.at(start, along.offset(place));
  }

  // Where a row's first result lies. The others follow `inner` apart.
  SAMEBITS_INLINE int64_t first_slot(int64_t row) const {
    return row + row / inner * inner * (k - 1);
  }

  // Makes an element of the row at `start` a result, with every bit kept.
  SAMEBITS_INLINE void put(int64_t slot, const void* start, int64_t place) const {
    indices[slot] = place;
    ranking.visit([&]<class Word>(Word) {
      static_cast<Word*>(values)[slot] = static_cast<const Word*>(start)[along.offset(place)];
    });
  }

  Ranking ranking;
  int64_t rows = 0;
  int64_t size = 0;
  int64_t k = 0;
  int64_t inner = 1;
  const void* input = nullptr;
  Layout across;  // Where each row starts.
  Layout along;   // Where each element lies from there.
  void* values = nullptr;
  int64_t* indices = nullptr;
};
SAMEBITS_DECLARE_JOB(SelectJob);

// For each of count > 0 values, how many elements of its row rank below it, or with `right` no
// higher. A row serves `each` consecutive values. The steps are fixed, so a row that is not sorted
// gives one answer everywhere too.
struct SearchJob {
  template <class Word>
  SAMEBITS_INLINE void run(int64_t position) const {
    const int64_t row = position / each;
    const Word* const start = static_cast<const Word*>(sorted) + across.offset(row);
    const Rank<Word> value =
        ranking.of(static_cast<const Word*>(values.data)[values.layout.offset(position)]);
    int64_t first = 0;
    for (int64_t left = size; left > 0;) {
      const int64_t place = first + left / 2;
      const Rank<Word> middle =
          ranking.of(start[(order != nullptr ? order[row * size + place] : place) * stride]);
      const int64_t past = right ? middle <= value : middle < value;
      first += -past & (left / 2 + 1);  // A branch here would be a toss of a coin.
      left = (left - past) / 2;
    }
    out[position] = first;
  }

  Ranking ranking;
  bool right = false;
  int64_t count = 0;
  int64_t each = 0;
  int64_t size = 0;
  int64_t stride = 1;
  const void* sorted = nullptr;
  Layout across;                   // Where each row starts.
  const int64_t* order = nullptr;  // Row-major: each row's places in sorted order. Or none.
  Strided values;
  int64_t* out = nullptr;
};
SAMEBITS_DECLARE_JOB(SearchJob);

}  // namespace samebits
