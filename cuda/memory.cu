#include <algorithm>
#include <bit>
#include <cstdlib>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/move.h"

namespace samebits::cuda {
namespace {

// Divides numbers from 0 to 2^31 by a multiplication and a shift, as a GPU has no integer divider.
template <class Index>
struct Divisor {
  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(static_cast<Index>(divisor)) {
    if constexpr (sizeof(Index) == 4) {
      shift = std::bit_width(static_cast<uint32_t>(divisor - 1));
      factor = static_cast<uint32_t>((((int64_t{1} << shift) - divisor) << 32) / divisor + 1);
    }
  }

  __device__ __forceinline__ Index divide(Index n) const {
    if constexpr (sizeof(Index) == 4) {
      return static_cast<Index>((__umulhi(n, factor) + n) >> shift);
    } else {
      return n / value;
    }
  }

  Index value = 1;
  uint32_t factor = 0;
  uint32_t shift = 0;
};

// A MoveJob with strides that count words.
template <class Index>
struct Walk {
  struct Axis {
    Divisor<Index> size;
    Index from;
    Index to;
    Index start;
  };

  explicit Walk(const MoveJob& job)
      : from(job.from), to(job.to), count(static_cast<Index>(job.count)), rank(job.rank) {
    for (int i = 0; i < rank; ++i) {
      const MoveJob::Axis& axis = job.axes[i];
      axes[i] = {Divisor<Index>(axis.size), static_cast<Index>(axis.from / job.word),
                 static_cast<Index>(axis.to / job.word), static_cast<Index>(axis.start)};
    }
  }

  // Adds the offsets of N positions from `first`, counted along the axes from `inner` outwards.
  template <int N>
  __device__ __forceinline__ void locate(Index first, Index (&sources)[N], Index (&targets)[N],
                                         int inner = 0) const {
    Index rest[N];
    SAMEBITS_UNROLL for (int j = 0; j < N; ++j) rest[j] = first + j;
    SAMEBITS_ROLLED for (int dim = inner; dim < rank; ++dim) {
      const Axis axis = axes[dim];
      SAMEBITS_UNROLL for (int j = 0; j < N; ++j) {
        const Index outer = axis.size.divide(rest[j]);
        const Index index = rest[j] - outer * axis.size.value;
        const Index turned = index + axis.start;
        sources[j] += (turned < axis.size.value ? turned : turned - axis.size.value) * axis.from;
        targets[j] += index * axis.to;
        rest[j] = outer;
      }
    }
  }

  const void* from;
  void* to;
  Index count;
  int rank;
  Axis axes[kMaxRank] = {};
};

using Narrow = Walk<int32_t>;

// One word for each thread. If Reversed is a smaller type, each word's elements of it are reversed.
template <class Word, class Index, class Reversed = Word>
__global__ __launch_bounds__(kThreads) void move_words(const __grid_constant__ Walk<Index> walk) {
  const auto position = global_thread<Index>();
  if (position >= walk.count) return;
  Index source[1] = {};
  Index target[1] = {};
  walk.locate(position, source, target);
  constexpr int kParts = sizeof(Word) / sizeof(Reversed);
  using Parts = Pack<Reversed, kParts>;
  const Parts read = static_cast<const Parts*>(walk.from)[source[0]];
  Parts written;
  SAMEBITS_UNROLL for (int j = 0; j < kParts; ++j) written.values[j] = read.values[kParts - 1 - j];
  static_cast<Parts*>(walk.to)[target[0]] = written;
}

// Each thread collects 16 bytes of a dense target. A position past the end wraps round to a word
// that exists, so only the store needs a guard.
template <class Word>
__global__ __launch_bounds__(kThreads) void gather_packs(const __grid_constant__ Narrow walk) {
  const int32_t first = global_thread<int32_t>() * kPack<Word>;
  const int32_t left = walk.count - first;
  if (left <= 0) return;
  int32_t sources[kPack<Word>] = {};
  int32_t unused[kPack<Word>] = {};
  walk.locate(first, sources, unused);
  Pack<Word> pack;
  SAMEBITS_UNROLL for (int j = 0; j < kPack<Word>; ++j) {
    pack.values[j] = static_cast<const Word*>(walk.from)[sources[j]];
  }
  Word* const to = static_cast<Word*>(walk.to) + first;
  left >= kPack<Word> ? pack.store(to) : pack.store_some(to, left);
}

constexpr int kTile = 32;

// The target is dense along axis 0 and the source along axis 1. A block turns a tile of those two
// in shared memory, so that both its loads and its stores are coalesced.
struct Tiles {
  Narrow walk;
  Divisor<int32_t> along[2];  // How many tiles each of the two axes has.
};

template <class Word>
__global__ __launch_bounds__(kThreads) void move_tiles(const __grid_constant__ Tiles tiles) {
  __shared__ Word tile[kTile][kTile + 1];  // The spare column spreads a column over the banks.
  const Narrow::Axis rows = tiles.walk.axes[0];
  const Narrow::Axis columns = tiles.walk.axes[1];
  const auto block = static_cast<int32_t>(blockIdx.x);
  const int32_t strip = tiles.along[0].divide(block);
  const int32_t plane = tiles.along[1].divide(strip);
  const int32_t row = (block - strip * tiles.along[0].value) * kTile;
  const int32_t column = (strip - plane * tiles.along[1].value) * kTile;
  int32_t source[1] = {row * rows.from + column * columns.from};
  int32_t target[1] = {row + column * columns.to};
  tiles.walk.locate(plane, source, target, /*inner=*/2);

  const int32_t height = rows.size.value - row;
  const int32_t width = columns.size.value - column;
  const auto lane = static_cast<int32_t>(threadIdx.x % kTile);
  const auto warp = static_cast<int32_t>(threadIdx.x / kTile);
  const Word* const from = static_cast<const Word*>(tiles.walk.from) + source[0];
  SAMEBITS_UNROLL for (int step = 0; step < kTile; step += kThreads / kTile) {
    const int32_t i = step + warp;
    if (i < height && lane < width) tile[i][lane] = from[i * rows.from + lane * columns.from];
  }
  __syncthreads();
  Word* const to = static_cast<Word*>(tiles.walk.to) + target[0];
  SAMEBITS_UNROLL for (int step = 0; step < kTile; step += kThreads / kTile) {
    const int32_t j = step + warp;
    if (j < width && lane < height) to[j * columns.to + lane] = tile[lane][j];
  }
}

// The same move in the widest words that its innermost rows can be cut into. If those rows are read
// backwards, the elements within each word are still to be reversed.
MoveJob widened(MoveJob job) {
  MoveJob::Axis& inner = job.axes[0];
  if (inner.to != job.word || std::abs(inner.from) != job.word) return job;
  const bool backward = inner.from < 0;
  const char* const edge = job.from + (backward ? job.word : 0);
  uint64_t multiples = sizeof(Word128) | inner.size * job.word | inner.start * job.word |
                       reinterpret_cast<uintptr_t>(edge) | reinterpret_cast<uintptr_t>(job.to);
  for (int i = 1; i < job.rank; ++i) multiples |= job.axes[i].from | job.axes[i].to;
  const int64_t word = int64_t{1} << std::countr_zero(multiples);
  const int64_t factor = word / job.word;
  job.from = backward ? edge - word : edge;
  job.word = word;
  job.count /= factor;
  inner = {inner.size / factor, inner.from * factor, word, inner.start / factor};
  return job;
}

// With room for a position or an index to step past its end.
bool fits_32_bits(const MoveJob& job) {
  int64_t from = 0;
  int64_t to = 0;
  for (int i = 0; i < job.rank; ++i) {
    from += (job.axes[i].size - 1) * std::abs(job.axes[i].from);
    to += (job.axes[i].size - 1) * job.axes[i].to;
  }
  return std::max(from, to) / job.word < int64_t{1} << 30;
}

bool has_dense_target(const MoveJob& job) {
  int64_t bytes = job.word;
  for (int i = 0; i < job.rank; bytes *= job.axes[i++].size) {
    if (job.axes[i].to != bytes) return false;
  }
  return true;
}

template <class Word>
void move_transposed(const Context& context, MoveJob job, int across) {
  std::swap(job.axes[1], job.axes[across]);
  const int64_t rows = ceil_div(job.axes[0].size, kTile);
  const int64_t columns = ceil_div(job.axes[1].size, kTile);
  const int64_t planes = job.count / job.axes[0].size / job.axes[1].size;
  launch(context, move_tiles<Word>, {.blocks = rows * columns * planes},
         Tiles{Narrow(job), {Divisor<int32_t>(rows), Divisor<int32_t>(columns)}});
}

template <class Word>
void move_forward(const Context& context, const MoveJob& job) {
  if (!fits_32_bits(job)) {
    return launch(context, move_words<Word, int64_t>, threads_for(job.count), Walk<int64_t>(job));
  }
  if (const int across = job.transposed_axis()) return move_transposed<Word>(context, job, across);
  if constexpr (kPack<Word> > 1) {
    if (has_dense_target(job) && is_pack_aligned(job.to)) {
      return launch(context, gather_packs<Word>, threads_for(ceil_div(job.count, kPack<Word>)),
                    Narrow(job));
    }
  }
  launch(context, move_words<Word, int32_t>, threads_for(job.count), Narrow(job));
}

}  // namespace

void run(Context& context, const MoveJob& job) {
  const MoveJob::Axis& inner = job.axes[0];
  if (job.rank == 1 && inner.from == job.word && inner.to == job.word && inner.start == 0) {
    return check(cudaMemcpyAsync(job.to, job.from, job.count * job.word, cudaMemcpyDeviceToDevice,
                                 stream_of(context)),
                 "copy");
  }
  const MoveJob wide = widened(job);
  const bool backward = inner.from < 0;
  if (backward && wide.word == sizeof(Word128) && fits_32_bits(wide)) {
    return visit_word(job.word, [&]<class Word>(Word) {
      launch(context, move_words<Word128, int32_t, Word>, threads_for(wide.count), Narrow(wide));
    });
  }
  const MoveJob& plain = backward ? job : wide;
  visit_word(plain.word, [&]<class Word>(Word) { move_forward<Word>(context, plain); });
}

void run(Context& context, const CopyJob& job) { run(context, MoveJob(job.from, job.to)); }

}  // namespace samebits::cuda
