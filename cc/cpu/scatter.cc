// Sums of wide rows follow a plan. All else takes the terms as they come, a tile of neighbouring
// lines at a time, and sums keep a tally for each slot until the tile ends.
#include "samebits/kernels/scatter.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/scatter.h"

namespace samebits::cpu {
namespace {

using numerics::kLeaf;

constexpr int64_t kTermsPerTask = 32768;
constexpr int64_t kTileLines = 256;
constexpr int64_t kWideRow = 16;

// Whether the inner lines share their indices, and make rows that are worth moving whole.
bool has_rows(const ScatterJob& job) {
  const ScatterAxis& inner = job.inner;
  return inner.index == 0 && inner.source == 1 && inner.out == 1 && inner.size >= kWideRow;
}

// The first run of task `task`. A run costs its terms and one more, and long ones often lie
// together.
int64_t first_run(const ScatterPlan& plan, int tasks, int task) {
  const int64_t before = (plan.starts[plan.runs] + plan.runs) * task / tasks;
  const auto is_before = [&](const int64_t& start) {
    return start + (&start - plan.starts) < before;
  };
  return std::partition_point(plan.starts, plan.starts + plan.runs, is_before) - plan.starts;
}

template <class T>
void add_by_plan(Context& context, const ScatterJob& job) {
  Scratch scratch(context, Device::cpu());
  const ScatterPlan plan = ScatterPlan::on_cpu(scratch, job);
  const int64_t work = (plan.starts[plan.runs] + plan.runs) * plan.inner.size * plan.outer.count;
  const int tasks = count_tasks(context.threads(), static_cast<double>(work), kTermsPerTask);
  parallel(context, tasks, [&](int task) {
    const Range runs = {first_run(plan, tasks, task), first_run(plan, tasks, task + 1)};
    for (int64_t i = 0; i < plan.outer.count; ++i) {
      const ScatterSteps at = plan.outer.locate(i);
      SAMEBITS_FOR_ISA(context.isa(),
                       add_runs(plan, runs, static_cast<const T*>(job.source) + at.source,
                                static_cast<T*>(job.out) + at.out));
    }
  });
}

// Calls body(i, index, term) along an axis. Reading kAhead indices before the stores that depend on
// them spares the processor from waiting to learn where each store goes. It then also fetches
// what lies `later` elements on, since the processor's own prefetching falls behind.
template <int kAhead, class Index, class T, class Body>
SAMEBITS_INLINE void walk(const Index* index, const T* source, ScatterAxis axis, ScatterSteps later,
                          const Body& body) {
  int64_t i = 0;
  for (; kAhead > 1 && i + kAhead <= axis.size; i += kAhead) {
    prefetch(index, later.index);
    prefetch(source, later.source);
    int64_t slots[kAhead];
    for (int64_t& slot : slots) slot = *std::exchange(index, index + axis.index);
    SAMEBITS_UNROLL for (int j = 0; j < kAhead; ++j, source += axis.source) {
      body(i + j, slots[j], *source);
    }
  }
  for (; i < axis.size; ++i, index += axis.index, source += axis.source) body(i, *index, *source);
}

template <class T, class Index = int64_t>
struct Tile {
  // Calls body(slot, line, cell, term) for the terms, and for those of each line in order. `cell`
  // counts the tile's slots in row-major order. Out of line, the loops have the registers to
  // themselves.
  template <int kAhead = 1, class Body>
  [[gnu::noinline, gnu::flatten]] void each(Body body) const {
    const ScatterAxis along = terms;  // Which the compiler knows that the stores cannot change.
    const ScatterAxis across = lines;
    if (across.size == 1) {
      return walk<kAhead>(index, source, along, {256 * along.index, 256 * along.source},
                          [&](int64_t, int64_t slot, T term) { body(slot, 0, slot, term); });
    }
    for (int64_t i = 0; i < along.size; ++i) {
      walk<kAhead>(index + i * along.index, source + i * along.source, across,
                   {4 * along.index, 4 * along.source}, [&](int64_t line, int64_t slot, T term) {
                     body(slot, line, slot * across.size + line, term);
                   });
    }
  }

  const Index* index;
  const T* source;
  T* out;
  ScatterAxis terms;
  ScatterAxis lines;
};

// A job's lines, cut into tiles that are dealt out to tasks.
class Tiles {
 public:
  Tiles(const Context& context, const ScatterJob& job, int64_t most_lines)
      : job_(job), width_(smaller(job.inner.size, most_lines)) {
    const double work = static_cast<double>(job.outer.count * job.inner.size) * job.terms.size;
    tasks_ = count_tasks(context.threads(), work, kTermsPerTask);
    const int64_t share = ceil_div(job.inner.size, ceil_div(tasks_, job.outer.count));
    width_ = smaller(width_, round_up(share, kWideRow));
    across_ = ceil_div(job.inner.size, width_);
    tasks_ = static_cast<int>(smaller(tasks_, across_ * job.outer.count));
  }

  int tasks() const { return tasks_; }
  int64_t width() const { return width_; }

  template <class T, class Body>
  void each(int task, const Body& body) const {
    const Range mine = piece(across_ * job_.outer.count, tasks_, task);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      const ScatterSteps at = job_.outer.locate(i / across_);
      const int64_t first = i % across_ * width_;
      ScatterAxis lines = job_.inner;
      lines.size = smaller(width_, lines.size - first);
      body(Tile<T>{job_.index + at.index + first * lines.index,
                   static_cast<const T*>(job_.source) + at.source + first * lines.source,
                   static_cast<T*>(job_.out) + at.out + first * lines.out, job_.terms, lines});
    }
  }

 private:
  const ScatterJob& job_;
  int64_t width_;
  int64_t across_;
  int tasks_;
};

// Finds slots quickly where they are evenly spaced, as nearly all are.
class Slots {
 public:
  explicit Slots(const Layout& layout)
      : uneven_(layout.rank > 1 ? &layout : nullptr), stride_(layout.strides[0]) {}

  int64_t offset(int64_t slot) const { return uneven_ ? divided(*uneven_, slot) : slot * stride_; }

 private:
  [[gnu::noinline, gnu::pure]] static int64_t divided(const Layout& layout, int64_t slot) {
    return layout.offset(slot);
  }

  const Layout* uneven_;
  int64_t stride_;
};

template <class T, class Join>
void join_tile(const ScatterJob& job, const Tile<T>& tile, Join join) {
  const Slots slots(job.slots);
  tile.each(
      [=, out = tile.out, step = tile.lines.out](int64_t slot, int64_t line, int64_t, T term) {
        T& target = out[slots.offset(slot) + line * step];
        target = join(target, term);
      });
}

void join_all(const Context& context, const ScatterJob& job) {
  const bool copies_rows = job.rule.reduce == ScatterRule::kLast && has_rows(job);
  const Tiles tiles(context, job, job.inner.index == 0 ? job.inner.size : kTileLines);
  parallel(context, tiles.tasks(), [&](int task) {
    job.rule.visit_join([&]<class T>(T, auto join) {
      tiles.each<T>(task, [&](const Tile<T>& tile) {
        if (!copies_rows) return join_tile(job, tile, join);
        for (int64_t i = 0; i < tile.terms.size; ++i) {
          std::memcpy(tile.out + job.slots.offset(tile.index[i * tile.terms.index]),
                      tile.source + i * tile.terms.source, tile.lines.size * sizeof(T));
        }
      });
    });
  });
}

// Adds up the terms of tiles in which at most `slots` slots of each line are in question.
//
// A tally holds the leaf that its slot is at. Once that has been full, the slot also has a LongSum,
// whose number from 1 on is count / kLeaf.
template <class T>
class Adder {
 public:
  Adder(Scratch& scratch, const Context& context, const ScatterJob& job, int64_t tallies,
        int64_t terms)
      : job_(job),
        isa_(context.isa()),
        tallies_(scratch.take<Tally<T>>(tallies)),
        longs_(scratch.take<LongSum>(smaller(tallies, terms / kLeaf))) {}

  // The tile's indices count from the first of `slots`.
  template <class Index>
  void add(const Tile<T, Index>& tile, Range slots) {
    Tally<T>* const tallies = tallies_;
    const int64_t width = tile.lines.size;
    const bool sparse = slots.size() > 8 * tile.terms.size;
    if (sparse) {
      tile.each([=](int64_t, int64_t, int64_t cell, T) { tallies[cell] = {}; });
    } else {
      std::memset(tallies, 0, slots.size() * width * sizeof(Tally<T>));
    }
    long_count_ = 0;
    const auto scale = static_cast<T>(job_.rule.scale);
    const bool is_a_row = width == 1 && job_.slots.is_contiguous();
    if (is_a_row && !sparse) {  // Which arrives while the terms are added.
      for (int64_t i = 0; i < smaller(slots.size(), 4096); i += 64 / sizeof(T))
        prefetch(tile.out, slots.begin + i);
    }
    tile.template each<4>([=, this](int64_t, int64_t, int64_t cell, T term) {
      Tally<T>& tally = tallies[cell];
      tally.sum = tally.sum + term * scale;
      if (++tally.count % kLeaf == 0) [[unlikely]] {
        end_leaf(tally);
      }
    });

    const Slots places(job_.slots);
    const auto at = [&](int64_t slot, int64_t line) {
      return tile.out + places.offset(slots.begin + slot) + line * tile.lines.out;
    };
    for (int64_t i = 0; i < long_count_; ++i) {
      const LongSum& sum = longs_[i];
      Tally<T>& tally = tallies[sum.tally];
      settle(sum.total + (sum.group + tally.sum), sum.leaves * kLeaf + tally.count % kLeaf,
             at(sum.tally / width, sum.tally % width));
      tally.count = 0;
    }
    const auto finish = [&](int64_t slot, int64_t line, int64_t cell, T = {}) {
      Tally<T>& tally = tallies[cell];
      if (tally.count != 0) settle(tally.sum, std::exchange(tally.count, 0), at(slot, line));
    };
    if (sparse) return tile.each(finish);
    if (is_a_row) {
      return SAMEBITS_FOR_ISA(isa_, settle_row(job_.rule, tallies, slots.size(), at(0, 0)));
    }
    for (int64_t slot = 0; slot < slots.size(); ++slot) {
      if (tile.lines.out == 1 && width >= kWideRow) {
        SAMEBITS_FOR_ISA(isa_, settle_row(job_.rule, tallies + slot * width, width, at(slot, 0)));
      } else {
        for (int64_t line = 0; line < width; ++line) finish(slot, line, slot * width + line);
      }
    }
  }

 private:
  struct LongSum {
    int64_t tally;
    int64_t leaves;
    T group;
    T total;
  };

  [[gnu::noinline, gnu::cold]] void end_leaf(Tally<T>& tally) {
    tally.count -= kLeaf;
    if (tally.count == 0) {
      longs_[long_count_++] = {&tally - tallies_, 0, 0, 0};
      tally.count = static_cast<int32_t>(long_count_ * kLeaf);
    }
    LongSum& sum = longs_[tally.count / kLeaf - 1];
    sum.group = sum.group + std::exchange(tally.sum, 0);
    if (++sum.leaves % numerics::kLeavesPerGroup == 0) {
      sum.total = sum.total + std::exchange(sum.group, 0);
    }
  }

  void settle(T total, int64_t count, T* slot) const {
    *slot = job_.rule.settle([&] { return *slot; }, total, job_.rule.divisor<T>(count));
  }

  const ScatterJob& job_;
  Isa isa_;
  Tally<T>* tallies_;
  LongSum* longs_;
  int64_t long_count_ = 0;
};

// For a line with too many slots to tally at once: deals its terms out, in order, to windows of
// slots, each of which is then a line of its own.
template <class T>
class Dealer {
 public:
  static constexpr int64_t kWindow = 1 << 16;

  Dealer(Scratch& scratch, const ScatterJob& job)
      : slot_count_(job.slot_count),
        windows_(ceil_div(slot_count_, kWindow)),
        next_(scratch.take<int64_t>(windows_)),
        slots_(scratch.take<uint16_t>(job.terms.size)),
        terms_(scratch.take<T>(job.terms.size)) {}

  void add(const Tile<T>& line, Adder<T>& adder) {
    std::fill_n(next_, windows_, 0);
    line.each([next = next_](uint64_t slot, int64_t, int64_t, T) { ++next[slot / kWindow]; });
    std::exclusive_scan(next_, next_ + windows_, next_, int64_t{0});
    line.each([*this](uint64_t slot, int64_t, int64_t, T term) {
      const int64_t position = next_[slot / kWindow]++;
      slots_[position] = slot % kWindow;
      terms_[position] = term;
    });
    for (int64_t i = 0, first = 0; i < windows_; first = next_[i++]) {
      if (next_[i] == first) continue;
      const ScatterAxis terms = {{1, 1}, next_[i] - first};
      adder.add(Tile<T, uint16_t>{slots_ + first, terms_ + first, line.out, terms, {}},
                {i * kWindow, smaller((i + 1) * kWindow, slot_count_)});
    }
  }

 private:
  int64_t slot_count_;
  int64_t windows_;
  int64_t* next_;
  uint16_t* slots_;
  T* terms_;
};

template <class T>
void add_by_tallies(Context& context, const ScatterJob& job) {
  // A tile's tallies should stay in the cache. Those of one line may take as much memory as its
  // indices, or a few MiB, as long as a count has room for the number of each.
  constexpr int64_t kCached = (1 << 19) / sizeof(Tally<T>);
  const int64_t bytes = std::clamp<int64_t>(job.terms.size, 1 << 20, 1 << 23) * sizeof(int64_t);
  const bool deals = job.slot_count > bytes / int64_t{sizeof(Tally<T>)};
  const int64_t lines = std::clamp<int64_t>(kCached / job.slot_count, 1, kTileLines);
  const Tiles tiles(context, job, lines < kWideRow ? lines : lines / kWideRow * kWideRow);
  const int64_t tallies = deals ? Dealer<T>::kWindow : job.slot_count * tiles.width();

  Scratch scratch(context, Device::cpu());
  std::vector<std::pair<Adder<T>, std::optional<Dealer<T>>>> workers;
  workers.reserve(tiles.tasks());
  for (int task = 0; task < tiles.tasks(); ++task) {
    workers.emplace_back(Adder<T>(scratch, context, job, tallies, job.terms.size * tiles.width()),
                         std::nullopt);
    if (deals) workers.back().second.emplace(scratch, job);
  }
  parallel(context, tiles.tasks(), [&](int task) {
    auto worker = workers[task];  // Away from the other threads' cache lines.
    tiles.each<T>(task, [&](const Tile<T>& tile) {
      deals ? worker.second->add(tile, worker.first) : worker.first.add(tile, {0, job.slot_count});
    });
  });
}

}  // namespace

void run(Context& context, const ScatterJob& job) {
  if (!job.rule.rounds()) {
    if (!job.rule.include_self && job.rule.reduce != ScatterRule::kLast) {
      ScatterJob start = job;
      start.rule.reduce = ScatterRule::kLast;
      join_all(context, start);
    }
    return join_all(context, job);
  }
  visit_floating(job.rule.dtype, [&]<class T>(T) {
    job.fills || has_rows(job) ? add_by_plan<T>(context, job) : add_by_tallies<T>(context, job);
  });
}

}  // namespace samebits::cpu
