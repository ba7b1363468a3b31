// A row's first k are those above some rank, and the first few at it. Bisection finds that rank, by
// counts that run a register at a time and take no branch. Only the k are then sorted.
#include "samebits/kernels/select.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <span>
#include <utility>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/select.h"
#include "samebits/cpu/strided.h"
#include "samebits/kernels/memory.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 32768;
constexpr int kChunk = 2048;          // The elements that are ranked at a time.
constexpr int64_t kShort = 16;        // A row that is not worth a bisection.
constexpr int64_t kMostHeld = 65536;  // The largest k for which candidates are held in scratch.

// Takes the ranks above `least`, and the first `ties` that equal it.
template <class R>
struct Cut {
  R least;
  int64_t ties;
};

// The cut that takes k of the ranks within `bounds`, or all if they are fewer. count(r) says how
// many are at least r, and none is above the bounds.
template <class R, class Count>
Cut<R> bisect(int64_t k, Bounds<R> bounds, const Count& count) {
  auto [low, high] = bounds;
  if (k == 1 || low == high) return {high, k};
  if (count(low) <= k) return {low, k};
  int64_t above = 0;
  while (low < high) {
    const R middle = std::midpoint(high, low);
    const int64_t found = count(middle);
    if (found == k) return {middle, k};
    if (found > k) {
      low = middle;
    } else {
      high = middle - 1;
      above = found;
    }
  }
  return {low, k - above};
}

// A few are placed by counting, which spares the mispredicted branches of a sort.
void sort_distinct(int64_t* begin, int64_t* end) {
  if (end - begin > kShort) return std::sort(begin, end);
  int64_t copy[kShort];
  const std::span all(copy, std::copy(begin, end, copy));
  for (const int64_t own : all) {
    int below = 0;
    for (const int64_t other : all) below += other < own ? 1 : 0;
    begin[below] = own;
  }
}

// One thread's selection. R is the type of a rank.
template <class R>
class Selector {
 public:
  // The candidates that a thread holds in scratch. Many results that lie side by side need none.
  static int64_t room(const SelectJob& job) {
    if (job.k <= kMostHeld) return 3 * job.k + kShort;
    return job.inner == 1 ? 0 : job.k;
  }

  Selector(Isa isa, const SelectJob& job, R* held, int64_t* places)
      : isa_(isa), job_(job), held_(held), places_(places) {}

  void run(Range rows) {
    const bool side_by_side = job_.across.sizes[0] >= kShort &&
                              std::abs(job_.across.strides[0]) < std::abs(job_.along.strides[0]);
    if (job_.k == 1 && (side_by_side || job_.size <= 2 * kShort) && job_.size <= kMaxPlace) {
      for (int64_t row = rows.begin; row < rows.end; row += kChunk) {
        best_of_each({row, smaller(row + kChunk, rows.end)});
      }
      return;
    }
    for (int64_t row = rows.begin; row < rows.end; ++row) select(row);
  }

 private:
  static constexpr int64_t kMaxPlace = std::numeric_limits<int32_t>::max();

  // Fills ranks_.
  Bounds<R> rank(const void* data, const Layout& layout, Range positions) {
    const void* const words = layout.is_contiguous()
                                  ? static_cast<const char*>(data) + positions.begin * word()
                                  : read({data, layout}, word(), positions, words_);
    const auto count = static_cast<int>(positions.size());
    return job_.ranking.visit([&]<class Word>(Word) -> Bounds<R> {
      if constexpr (std::is_same_v<Rank<Word>, R>) {
        return SAMEBITS_FOR_ISA(
            isa_, rank_each(job_.ranking, static_cast<const Word*>(words), count, ranks_));
      }
      return {};
    });
  }

  int64_t word() const { return job_.ranking.word; }

  // Calls visit(first, count, bounds) as each chunk of the row lies in ranks_.
  template <class Visit>
  void for_each_chunk(const Visit& visit) {
    for (int64_t first = 0; first < job_.size; first += kChunk) {
      const Range chunk = {first, smaller(first + kChunk, job_.size)};
      visit(first, static_cast<int>(chunk.size()), rank(start_, job_.along, chunk));
    }
  }

  Cut<R> cut_of(const R* ranks, int count, Bounds<R> bounds) const {
    return bisect(job_.k, bounds,
                  [&](R least) { return SAMEBITS_FOR_ISA(isa_, count_from(least, ranks, count)); });
  }

  // Calls keep(i), in order, for each of the ranks that a cut takes, and uses up its ties.
  template <class Keep>
  void take(Cut<R>& cut, const R* ranks, int count, const Keep& keep) {
    for (int first = 0; first < count; first += kChunk) {
      const int found = SAMEBITS_FOR_ISA(
          isa_, find_from(cut.least, ranks + first, std::min(count - first, kChunk), found_));
      for (int j = 0; j < found; ++j) {
        if (const int i = first + found_[j]; ranks[i] > cut.least || cut.ties-- > 0) keep(i);
      }
    }
  }

  // Lists the places of the first k in one pass. Each chunk adds those of its own first k that can
  // still win to the candidates, which are cut back to k whenever they have doubled.
  void choose_few() {
    int held = 0;
    bool full =
        false;  // Whether k candidates rank at least `bar`, so that no later one at it wins.
    R bar = std::numeric_limits<R>::min();
    const auto hold = [&](const R* ranks, int count, Bounds<R> bounds, const auto& place_of) {
      Cut<R> cut = cut_of(ranks, count, bounds);
      const int before = held;
      take(cut, ranks, count, [&](int i) {
        held_[held] = ranks[i];
        places_[held++] = place_of(i);
      });
      if (held - before < job_.k) return;
      full = true;
      bar = std::max(bar, cut.least);
    };
    for_each_chunk([&](int64_t first, int count, Bounds<R> bounds) {
      if (!full || bounds.high > bar) {
        if (full) bounds.low = std::max<R>(bounds.low, bar + 1);
        hold(ranks_, count, bounds, [&](int i) { return first + i; });
      }
      if (held > (first + count < job_.size ? 2 : 1) * job_.k) {
        const auto [low, high] = std::ranges::minmax(std::span(held_, held));
        hold(held_, std::exchange(held, 0), {low, high}, [&](int i) { return places_[i]; });
      }
    });
  }

  // The same with no candidates, by a pass over the row for each step of the bisection.
  void choose_many(int64_t* places) {
    Bounds<R> all = {std::numeric_limits<R>::max(), std::numeric_limits<R>::min()};
    for_each_chunk([&](int64_t, int, Bounds<R> bounds) {
      all = {std::min(all.low, bounds.low), std::max(all.high, bounds.high)};
    });
    Cut<R> cut = bisect(job_.k, all, [&](R least) {
      int64_t total = 0;
      for_each_chunk([&](int64_t, int count, Bounds<R>) {
        total += SAMEBITS_FOR_ISA(isa_, count_from(least, ranks_, count));
      });
      return total;
    });
    for_each_chunk([&](int64_t first, int count, Bounds<R>) {
      take(cut, ranks_, count, [&](int i) { *places++ = first + i; });
    });
  }

  // Sorts places whose ranks agree in their `known` leading bits. Meanwhile the next bits of each
  // rank lie above its place, so this takes no memory, and compares plain integers.
  void sort(int64_t* begin, int64_t* end, int known) const {
    const auto width = static_cast<int>(std::bit_width(static_cast<uint64_t>(job_.size)));
    const uint64_t mask = (uint64_t{1} << width) - 1;
    for (int64_t* each = begin; each != end; ++each) {
      const auto falling = static_cast<uint64_t>(~job_.rank_at(start_, *each));
      *each |= static_cast<int64_t>(falling << (64 - 8 * word() + known) & ~mask);
    }
    // Only the first bit of a rank is a sign.
    const auto flip = known == 0 ? 0 : std::numeric_limits<int64_t>::min();
    for (int64_t* each = begin; each != end; ++each) *each ^= flip;
    sort_distinct(begin, end);
    known += 64 - width;
    while (begin != end) {
      int64_t* const run = begin;
      for (const int64_t bits = *run >> width; begin != end && *begin >> width == bits;) {
        *begin++ &= static_cast<int64_t>(mask);
      }
      if (known < 8 * word() && begin - run > 1) sort(run, begin, known);
    }
  }

  void select(int64_t row) {
    start_ = job_.start_of(row);
    const int64_t slot = job_.first_slot(row);
    int64_t* const places = room(job_) == 0 ? job_.indices + slot : places_;
    const int64_t count = job_.size <= kShort ? job_.size : job_.k;
    if (count == job_.size) {
      std::iota(places, places + count, int64_t{0});
    } else {
      job_.k <= kMostHeld ? choose_few() : choose_many(places);
    }
    if (count > 1) sort(places, places + count, 0);
    for (int64_t i = 0; i < job_.k; ++i) job_.put(slot + i * job_.inner, start_, places[i]);
  }

  // For k = 1, with a row in each lane.
  void best_of_each(Range rows) {
    const auto count = static_cast<int>(rows.size());
    alignas(kAlignment) R best[kChunk];
    alignas(kAlignment) R places[kChunk];
    std::fill_n(best, count, std::numeric_limits<R>::min());
    std::fill_n(places, count, 0);
    for (int64_t place = 0; place < job_.size; ++place) {
      rank(static_cast<const char*>(job_.input) + job_.along.offset(place) * word(), job_.across,
           rows);
      SAMEBITS_FOR_ISA(isa_, improve<R>(ranks_, count, static_cast<R>(place), best, places));
    }
    for (int i = 0; i < count; ++i) {
      job_.put(rows.begin + i, job_.start_of(rows.begin + i), places[i]);
    }
  }

  Isa isa_;
  const SelectJob& job_;
  R* held_;  // The candidates' ranks, in the order of their places.
  int64_t* places_;
  const void* start_ = nullptr;  // Of the current row.
  alignas(kAlignment) R words_[kChunk];
  alignas(kAlignment) R ranks_[kChunk];
  int found_[kChunk];
};

template <class R>
void select(Context& context, const SelectJob& job) {
  const int tasks =
      count_tasks(static_cast<int>(smaller(context.threads(), job.rows)),
                  static_cast<double>(job.rows) * static_cast<double>(job.size), kElementsPerTask);
  const int64_t room = round_up(Selector<R>::room(job), 16);
  const int64_t ranked = job.k <= kMostHeld ? room : 0;
  Scratch scratch(context, Device::cpu());
  R* const held = scratch.take<R>(ranked * tasks);
  auto* const places = scratch.take<int64_t>(room * tasks);
  parallel(context, tasks, [&](int task) {
    Selector<R>(context.isa(), job, held + task * ranked, places + task * room)
        .run(piece(job.rows, tasks, task));
  });
}

}  // namespace

void run(Context& context, const SelectJob& job) {
  job.ranking.word == 8 ? select<int64_t>(context, job) : select<int32_t>(context, job);
}

void run(Context& context, const SearchJob& job) {
  parallel_ranges(context, job.count, 1024, [&](Range range) {
    const SearchJob copy = job;  // Which the compiler knows that the stores cannot change.
    job.ranking.visit([&]<class Word>(Word) {
      for (int64_t i = range.begin; i < range.end; ++i) copy.run<Word>(i);
    });
  });
}

}  // namespace samebits::cpu
