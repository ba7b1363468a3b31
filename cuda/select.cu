// Selection. The best of a row is a reduction. A short row is sorted whole. Of a long one, a radix
// select finds the first k, which are then sorted where the results lie.
#include <bit>

#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/select.h"

namespace samebits::cuda {
namespace {

using Counter = unsigned long long;  // NOLINT(google-runtime-int): what atomicAdd takes.

constexpr int kTile = 4 * kThreads;  // The entries that a block sorts in shared memory.
constexpr int64_t kLeastPiece = 4096;

// An element and its place. No two of a row are equal, and the result is the k lowest.
struct Entry {
  __device__ __forceinline__ static Entry of(const SelectJob& job, int64_t rank, int64_t place) {
    const uint64_t most = ~uint64_t{0} >> (65 - 8 * job.ranking.word);
    return {most - static_cast<uint64_t>(rank), static_cast<uint64_t>(place)};
  }
  __device__ __forceinline__ static Entry in_row(const SelectJob& job, const void* start,
                                                 int64_t place) {
    return of(job, job.rank_at(start, place), place);
  }
  __device__ __forceinline__ static Entry in_results(const SelectJob& job, int64_t slot) {
    return of(job, job.ranking.at(job.values, slot), job.indices[slot]);
  }
  __device__ __forceinline__ static Entry last() { return {~uint64_t{0}, ~uint64_t{0}}; }

  __device__ __forceinline__ friend bool operator<(Entry a, Entry b) {
    return a.key < b.key || (a.key == b.key && a.place < b.place);
  }

  uint64_t key;
  uint64_t place;
};

// Into how many pieces each of `units` of work is cut, so that together they fill the device.
int64_t count_pieces(int64_t units, int64_t most) {
  return larger(smaller(int64_t{4} * multiprocessors() / units, most), 1);
}

struct Best {
  SelectJob job;
  int team;       // The threads that share a piece of a row: a power of two.
  bool across;    // Whether neighbouring threads read neighbouring rows.
  int64_t count;  // Of each row's candidates.
  int64_t pieces;
  const int64_t* candidates;  // Their places, or none if they are the whole row.
  int64_t* winners;           // The place of each piece's best, if there are several.
};

__global__ __launch_bounds__(kThreads) void find_best(const __grid_constant__ Best p) {
  __shared__ Entry entries[kThreads];
  const auto thread = static_cast<int>(threadIdx.x);
  const int teams = kThreads / p.team;
  const int member = p.across ? thread / teams : thread % p.team;
  const int64_t part = blockIdx.x % p.pieces;
  const int64_t row = blockIdx.x / p.pieces * teams + (p.across ? thread % teams : thread / p.team);
  const bool exists = row < p.job.rows;
  const void* const start = p.job.start_of(exists ? row : 0);
  const Range mine = exists ? piece(p.count, p.pieces, part) : Range{};
  Entry best = Entry::last();
  for (int64_t i = mine.begin + member; i < mine.end; i += p.team) {
    const int64_t place = p.candidates != nullptr ? p.candidates[row * p.count + i] : i;
    const Entry entry = Entry::in_row(p.job, start, place);
    if (entry < best) best = entry;
  }
  for (int half = p.team / 2; half > 0; half /= 2) {
    if (half <= member && member < 2 * half) entries[thread] = best;
    __syncthreads();
    if (member >= half) continue;
    const Entry other = entries[thread + half * (p.across ? teams : 1)];
    if (other < best) best = other;
  }
  if (!exists || member != 0) return;
  const auto place = static_cast<int64_t>(best.place);
  if (p.pieces == 1) return p.job.put(row, start, place);
  p.winners[row * p.pieces + part] = place;
}

void select_best(Context& context, const SelectJob& job) {
  const auto team_for = [](int64_t count, int64_t most) {
    return static_cast<int>(
        std::bit_ceil(static_cast<uint64_t>(smaller(ceil_div(count, 4), most))));
  };
  const auto blocks_of = [&](const Best& p) {
    return ceil_div(job.rows, kThreads / p.team) * p.pieces;
  };
  const bool across = job.across.strides[0] == 1 && job.across.sizes[0] >= kWarpSize;
  const int team = team_for(job.size, across ? kWarpsPerBlock : kThreads);
  Best first = {job, team, across, job.size, 1, nullptr, nullptr};
  first.pieces = count_pieces(blocks_of(first), job.size / (kLeastPiece / kThreads * team));
  Scratch scratch(context, current_device());
  if (first.pieces > 1) first.winners = scratch.take<int64_t>(job.rows * first.pieces);
  launch(context, find_best, {.blocks = blocks_of(first)}, first);
  if (first.pieces == 1) return;
  const Best second = {
      job, team_for(first.pieces, kThreads), false, first.pieces, 1, first.winners, nullptr};
  launch(context, find_best, {.blocks = blocks_of(second)}, second);
}

// What is known of a row's k-th entry, which is found a byte at a time: first the key's, and then
// the place's. All zeros is the state at the start.
struct Cut {
  __device__ __forceinline__ Entry known_of(Entry entry) const {
    return {entry.key & mask.key, entry.place & mask.place};
  }

  Entry prefix;
  Entry mask;
  int64_t below;  // How many entries come before all that have the prefix.
  int64_t done;   // Whether all that have it are taken.
};

// What the blocks that share a row know together.
struct SharedRow {
  Cut cut;
  Counter taken;
  Counter counts[kThreads];
};

struct Radix {
  SelectJob job;
  int place_bytes;
  int64_t pieces;
  SharedRow* shared;
  int digit;
};

// Where a digit lies in the key, or else in the place.
struct Digit {
  __device__ __forceinline__ Digit(const Radix& p, int digit)
      : in_key(digit < p.job.ranking.word),
        shift(8 *
              (static_cast<int>(p.job.ranking.word) + (in_key ? 0 : p.place_bytes) - 1 - digit)) {}

  __device__ __forceinline__ int of(Entry entry) const {
    return static_cast<int>((in_key ? entry.key : entry.place) >> shift & 255);
  }
  __device__ __forceinline__ Entry added_to(Entry entry, uint64_t value) const {
    return {entry.key | (in_key ? value << shift : 0), entry.place | (in_key ? 0 : value << shift)};
  }

  bool in_key;
  int shift;
};
static_assert(kThreads == 256, "a thread stands for each value of a digit");

// Calls visit(start, entry) for this thread's share of its block's piece of a row.
template <class Visit>
__device__ __forceinline__ void for_each_entry(const Radix& p, const Visit& visit) {
  const void* const start = p.job.start_of(blockIdx.x / p.pieces);
  const Range mine = piece(p.job.size, p.pieces, blockIdx.x % p.pieces);
  for (int64_t i = mine.begin + threadIdx.x; i < mine.end; i += kThreads) {
    visit(start, Entry::in_row(p.job, start, i));
  }
}

// How many of the piece's entries have the prefix, and this thread's number as their next digit.
__device__ __forceinline__ Counter tally(const Radix& p, Cut cut, Digit digit) {
  __shared__ unsigned counts[kThreads];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for_each_entry(p, [&](const void*, Entry entry) {
    const Entry known = cut.known_of(entry);
    if (known.key == cut.prefix.key && known.place == cut.prefix.place) {
      atomicAdd(&counts[digit.of(entry)], 1U);
    }
  });
  __syncthreads();
  return counts[threadIdx.x];
}

// Stores the cut with one more digit known, given each thread's count for the whole row.
__device__ __forceinline__ void narrow(int64_t k, Cut cut, Digit digit, Counter count, Cut* to) {
  __shared__ int64_t of_warps[kWarpsPerBlock];
  auto through = static_cast<int64_t>(count);
  for (int step = 1; step < kWarpSize; step *= 2) {
    const int64_t before = __shfl_up_sync(~0U, through, step);
    if (lane_in_warp() >= step) through += before;
  }
  if (lane_in_warp() == kWarpSize - 1) of_warps[warp_in_block()] = through;
  __syncthreads();
  for (int warp = 0; warp < warp_in_block(); ++warp) through += of_warps[warp];
  through += cut.below;
  const int64_t below = through - static_cast<int64_t>(count);
  if (below >= k || through < k) return;
  *to = {digit.added_to(cut.prefix, threadIdx.x), digit.added_to(cut.mask, 255), below,
         through == k};
}

// Makes results of the piece's entries that a finished cut takes, in any order.
__device__ __forceinline__ void collect(const Radix& p, Cut cut, Counter* taken) {
  const int64_t first = p.job.first_slot(blockIdx.x / p.pieces);
  for_each_entry(p, [&](const void* start, Entry entry) {
    if (cut.prefix < cut.known_of(entry)) return;
    const auto order = static_cast<int64_t>(atomicAdd(taken, Counter{1}));
    p.job.put(first + order * p.job.inner, start, static_cast<int64_t>(entry.place));
  });
}

// A block for each row. Left to choose, ptxas spills a register to fit more blocks.
__global__ __launch_bounds__(kThreads, 1) void choose_in_block(const __grid_constant__ Radix p) {
  __shared__ Cut next;
  __shared__ Counter taken;
  if (threadIdx.x == 0) taken = 0;
  Cut cut = {};
  for (int i = 0; cut.done == 0; ++i) {
    narrow(p.job.k, cut, Digit(p, i), tally(p, cut, Digit(p, i)), &next);
    __syncthreads();
    cut = next;
  }
  collect(p, cut, &taken);
}

// The same steps as kernels of their own, for rows that are cut into pieces.
__global__ __launch_bounds__(kThreads) void tally_piece(const __grid_constant__ Radix p) {
  SharedRow& row = p.shared[blockIdx.x / p.pieces];
  if (row.cut.done == 0) atomicAdd(&row.counts[threadIdx.x], tally(p, row.cut, Digit(p, p.digit)));
}

__global__ __launch_bounds__(kThreads) void narrow_row(const __grid_constant__ Radix p) {
  SharedRow& row = p.shared[blockIdx.x];
  if (row.cut.done != 0) return;
  const Counter count = row.counts[threadIdx.x];
  row.counts[threadIdx.x] = 0;
  narrow(p.job.k, row.cut, Digit(p, p.digit), count, &row.cut);
}

__global__ __launch_bounds__(kThreads) void collect_piece(const __grid_constant__ Radix p) {
  SharedRow& row = p.shared[blockIdx.x / p.pieces];
  collect(p, row.cut, &row.taken);
}

void choose(Context& context, const SelectJob& job) {
  const auto place_bits = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(job.size - 1)));
  // A piece's counts have 32 bits.
  const int64_t pieces =
      larger(count_pieces(job.rows, job.size / kLeastPiece), (job.size >> 31) + 1);
  Radix p = {job, static_cast<int>(ceil_div(place_bits, 8)), pieces, nullptr, 0};
  if (pieces == 1) return launch(context, choose_in_block, {.blocks = job.rows}, p);
  Scratch scratch(context, current_device());
  p.shared = scratch.take<SharedRow>(job.rows);
  run(context, ZeroJob{p.shared, job.rows * sizeof(SharedRow)});
  for (; p.digit < job.ranking.word + p.place_bytes; ++p.digit) {
    launch(context, tally_piece, {.blocks = job.rows * pieces}, p);
    launch(context, narrow_row, {.blocks = job.rows}, p);
  }
  launch(context, collect_piece, {.blocks = job.rows * pieces}, p);
}

// A bitonic sort, in which every comparison puts the lower entry first. So the entries that would
// pad a row to a power of two never move, and need not exist.
struct Sort {
  SelectJob job;
  bool whole_rows;  // Whether the entries are the input's, and not the results so far.
  int span_bits;    // Of a padded row.
  int64_t merged;   // The length of the runs that are being made.
  int64_t gap;      // Between the entries that are compared next.
};

// The two positions that comparison i of a step is about.
template <class Index>
__device__ __forceinline__ Range compared(Index i, Index merged, Index gap) {
  const Index low = 2 * i - (i & (gap - 1));
  return {low, low ^ (2 * gap == merged ? merged - 1 : gap)};
}

// The steps that stay within a tile, which holds several short rows or a part of a long one.
__global__ __launch_bounds__(kThreads) void sort_tile(const __grid_constant__ Sort p) {
  __shared__ Entry entries[kTile];
  const SelectJob& job = p.job;
  const auto for_each_position = [&](const auto& visit) {
    SAMEBITS_ROLLED for (auto i = static_cast<int>(threadIdx.x); i < kTile; i += kThreads) {
      const int64_t position = int64_t{blockIdx.x} * kTile + i;
      const int64_t row = position >> p.span_bits;
      visit(entries[i], row, position - (row << p.span_bits));
    }
  };
  for_each_position([&](Entry& entry, int64_t row, int64_t i) {
    entry = row >= job.rows || i >= (p.whole_rows ? job.size : job.k) ? Entry::last()
            : p.whole_rows ? Entry::in_row(job, job.start_of(row), i)
                           : Entry::in_results(job, job.first_slot(row) + i * job.inner);
  });
  // The end of a longer merge is like that of two tiles.
  const auto last = static_cast<int>(smaller(p.merged, 2 * kTile));
  for (int merged = last > kTile ? last : 2; merged <= last; merged *= 2) {
    for (int gap = (merged < kTile ? merged : kTile) / 2; gap > 0; gap /= 2) {
      __syncthreads();
      for (auto i = static_cast<int>(threadIdx.x); i < kTile / 2; i += kThreads) {
        const Range pair = compared(i, merged, gap);
        const Entry a = entries[pair.begin];
        const Entry b = entries[pair.end];
        if (!(b < a)) continue;
        entries[pair.begin] = b;
        entries[pair.end] = a;
      }
    }
  }
  __syncthreads();
  for_each_position([&](Entry& entry, int64_t row, int64_t i) {
    if (row >= job.rows || i >= job.k) return;
    job.put(job.first_slot(row) + i * job.inner, job.start_of(row),
            static_cast<int64_t>(entry.place));
  });
}

// One step between tiles, with a thread for each comparison.
__global__ __launch_bounds__(kThreads) void sort_step(const __grid_constant__ Sort p) {
  const SelectJob& job = p.job;
  const int64_t row = global_thread() >> (p.span_bits - 1);
  const Range pair = compared(global_thread() - (row << (p.span_bits - 1)), p.merged, p.gap);
  if (pair.end >= job.k) return;
  const int64_t low = job.first_slot(row) + pair.begin * job.inner;
  const int64_t high = low + pair.size() * job.inner;
  const Entry a = Entry::in_results(job, low);
  const Entry b = Entry::in_results(job, high);
  if (!(b < a)) return;
  job.put(low, job.start_of(row), static_cast<int64_t>(b.place));
  job.put(high, job.start_of(row), static_cast<int64_t>(a.place));
}

void sort(Context& context, const SelectJob& job, bool whole_rows) {
  const auto bits =
      static_cast<int>(std::bit_width(static_cast<uint64_t>((whole_rows ? job.size : job.k) - 1)));
  const int64_t span = int64_t{1} << bits;
  for (Sort p = {job, whole_rows, bits, smaller(span, kTile), 0}; p.merged <= span; p.merged *= 2) {
    for (p.gap = p.merged / 2; p.gap >= kTile; p.gap /= 2) {
      launch(context, sort_step, threads_for(job.rows * span / 2), p);
    }
    launch(context, sort_tile, {.blocks = ceil_div(job.rows * span, kTile)}, p);
  }
}

__global__ __launch_bounds__(kThreads) void search(const __grid_constant__ SearchJob job) {
  if (global_thread() >= job.count) return;
  job.ranking.visit([&]<class Word>(Word) { job.run<Word>(global_thread()); });
}

}  // namespace

void run(Context& context, const SelectJob& job) {
  if (job.k == 1) return select_best(context, job);
  if (job.size > kTile) choose(context, job);
  sort(context, job, /*whole_rows=*/job.size <= kTile);
}

void run(Context& context, const SearchJob& job) {
  launch(context, search, threads_for(job.count), job);
}

}  // namespace samebits::cuda
