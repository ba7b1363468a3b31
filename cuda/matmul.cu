// Products of strided matrices, a tile to a block. Earlier groups of a sum wait in the output.
#include "samebits/cuda/tile.cuh"
#include "samebits/kernels/matmul.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {
namespace {

using numerics::kGroup;
using numerics::kLeaf;

struct Product {
  MatmulJob job;
  int tile_rows;
  int tile_columns;
  int64_t span;  // Block y covers this much of k, and writes the yth of a stack of outputs.
};

// Carries slices of one operand from global to shared memory, where they lie as [Depth][Tile]. Its
// elements are of type S, which is T, or uint16_t for either kind of half. Those are widened only
// as they are deposited, so that nothing waits for a fetch before then.
template <class T, class S, int Tile, int Depth>
class Fetcher {
 public:
  static constexpr int kStride = kSliceStride<T, Tile>;

  // `matrix` has `count` rows left, and k along its columns.
  __device__ __forceinline__ Fetcher(Matrix<const S> matrix, Storage storage, int64_t count)
      : storage_(storage),
        along_k_(matrix.column_stride == 1),
        count_(static_cast<int>(smaller(count, Tile))),
        step_(along_k_ ? 1 : matrix.row_stride),
        advance_(Depth * matrix.column_stride) {
    const int64_t across = along_k_ ? matrix.row_stride : matrix.column_stride;
    const bool aligned = reinterpret_cast<uintptr_t>(matrix.data) % sizeof(Fetched) == 0;
    whole_ = step_ == 1 && across % kPack<T> == 0 && aligned;
    least_depth_ = whole_ && count_ == Tile ? Depth : kGroup + 1;
    place_ = depth(0) * kStride + row(0);
    SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) from_[i] = matrix.at(row(i), depth(i));
  }

  // Reads the next slice into registers. Past the matrix's edges it reads zeros.
  __device__ __forceinline__ void fetch(int depth_left) {
    if (depth_left >= least_depth_) {
      SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) packs_[i] = Fetched::load(from_[i]);
    } else {
      SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) {
        const int rows = count_ - row(i);
        const int depths = depth_left - depth(i);
        const int inside = rows <= 0 || depths <= 0 ? 0 : along_k_ ? depths : rows;
        packs_[i] = whole_ && inside >= kPack<T> ? Fetched::load(from_[i])
                                                 : Fetched::load_some(from_[i], inside, step_);
      }
    }
    SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) from_[i] += advance_;
  }

  __device__ __forceinline__ void deposit(T* slice) const {
    Pack<T> packs[kPacks];
    SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) packs[i] = widened(packs_[i]);
    constexpr int kApart = kThreads * kPack<T>;  // The elements from one pack to the thread's next.
    T* const to = slice + place_;
    if (along_k_) {
      SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) {
        SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
          to[j * kStride + i * (kApart / Depth)] = packs[i].values[j];
        }
      }
    } else {
      SAMEBITS_UNROLL for (int i = 0; i < kPacks; ++i) packs[i].store(to + i * (kApart / Tile) *
                                                                               kStride);
    }
  }

 private:
  using Fetched = Pack<S, kPack<T>>;
  static constexpr int kPacks = Tile * Depth / (kThreads * kPack<T>);

  __device__ __forceinline__ Pack<T> widened(const Fetched& fetched) const {
    if constexpr (std::is_same_v<S, T>) {
      return fetched;
    } else {
      Pack<T> pack;
      SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
        const uint16_t bits = fetched.values[j];
        pack.values[j] = storage_ == Storage::kFloat16 ? static_cast<T>(numerics::Float16{bits})
                                                       : static_cast<T>(numerics::BFloat16{bits});
      }
      return pack;
    }
  }

  // Where the thread's ith pack starts. Neighbouring threads read neighbouring memory.
  __device__ __forceinline__ static unsigned element(int i) {
    return (threadIdx.x + i * kThreads) * kPack<T>;
  }
  __device__ __forceinline__ int row(int i) const {
    return along_k_ ? element(i) / Depth : element(i) % Tile;
  }
  __device__ __forceinline__ int depth(int i) const {
    return along_k_ ? element(i) % Depth : element(i) / Tile;
  }

  Storage storage_;
  bool along_k_;  // The direction of a pack.
  bool whole_;    // Whether a pack is one aligned access.
  int count_;
  int least_depth_;  // With this much of k left, every pack is such an access.
  int place_;        // Of the first pack, in a slice.
  int64_t step_;
  int64_t advance_;
  const S* from_[kPacks];
  Fetched packs_[kPacks];
};

// Adds the bias to one complete sum, and stores it.
template <class T>
__device__ __forceinline__ void finish(const MatmulJob& job, int64_t row, int64_t column, T sum) {
  if (job.bias != nullptr) sum = sum + load_stored<T>(job.bias, job.result, column);
  store_stored(numerics::canonical(sum), job.out, job.result, row * job.out_stride + column);
}

template <class T, class S, int Tile, int Depth>
__global__ __launch_bounds__(kThreads, 1) void multiply_tiles(const __grid_constant__ Product p) {
  using Mine = Share<T, Tile>;
  constexpr int kSize = Mine::kSize;
  const MatmulJob& job = p.job;
  const int64_t column = int64_t{blockIdx.x % p.tile_columns} * Tile;
  const int64_t row = int64_t{blockIdx.x / p.tile_columns % p.tile_rows} * Tile;
  const int64_t pair = blockIdx.x / p.tile_columns / p.tile_rows;
  const int64_t first = blockIdx.y * p.span;
  Matrix<const S> a_matrix = job.a.as<const S>().from(row, first);
  Matrix<const S> b_matrix = job.b.as<const S>().from(first, column).transposed();
  a_matrix.data += job.a_batch.offset(pair);
  b_matrix.data += job.b_batch.offset(pair);
  Fetcher<T, S, Tile, Depth> a(a_matrix, job.operands, job.m - row);
  Fetcher<T, S, Tile, Depth> b(b_matrix, job.operands, job.n - column);
  const int y = threadIdx.x / kSide;
  const int x = threadIdx.x % kSide;
  const int64_t depth = smaller(p.span, job.k - first);

  if constexpr (std::is_same_v<S, T>) {
    const auto store = [&](const T(&group)[kSize][kSize], bool first_group, bool last_group) {
      T* const out = static_cast<T*>(job.out) +
                     ((blockIdx.y * job.batch + pair) * job.m + row) * job.out_stride + column;
      const T* const bias = last_group ? static_cast<const T*>(job.bias) : nullptr;
      const bool aligned = is_pack_aligned(out) && job.out_stride % kPack<T> == 0;
      SAMEBITS_UNROLL for (int j = 0; j < kSize; j += Mine::kRun) {
        using Run = typename Mine::Run;
        const int c = Mine::position(x, j);
        const int64_t inside = job.n - column - c;
        const Run addend = Run::load_some(bias + column + c, bias != nullptr ? inside : 0);
        SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i) {
          const int r = Mine::position(y, i);
          if (row + r >= job.m) continue;
          T* const to = out + r * job.out_stride + c;
          // The sums are never -0, so the zeros that stand in for absent terms change nothing.
          Run sum = Run::load_some(to, first_group ? 0 : inside);
          SAMEBITS_UNROLL for (int l = 0; l < Mine::kRun; ++l) {
            sum.values[l] =
                numerics::canonical((sum.values[l] + group[i][j + l]) + addend.values[l]);
          }
          aligned&& inside >= Mine::kRun ? sum.store(to) : sum.store_some(to, inside);
        }
      }
    };
    multiply_tile<T, Tile, Depth>(a, b, depth, store);
  } else {
    // A result in half precision cannot hold the earlier groups. They wait in local memory, where
    // a loop that is not unrolled puts these arrays.
    T totals[kSize * kSize];
    const auto store = [&](const T(&group)[kSize][kSize], bool first_group, bool last_group) {
      T sums[kSize * kSize];
      SAMEBITS_UNROLL for (int i = 0; i < kSize * kSize; ++i) sums[i] = group[i / kSize][i % kSize];
      _Pragma("unroll 1") for (int i = 0; i < kSize * kSize; ++i) {
        totals[i] = first_group ? sums[i] : totals[i] + sums[i];
        const int64_t r = row + Mine::position(y, i / kSize);
        const int64_t c = column + Mine::position(x, i % kSize);
        if (last_group && r < job.m && c < job.n) {
          finish(job, (blockIdx.y * job.batch + pair) * job.m + r, c, totals[i]);
        }
      }
    };
    multiply_tile<T, Tile, Depth>(a, b, depth, store);
  }
}

struct Leaves {
  MatmulJob job;
  const void* sums;  // (count, batch * m, n)
  int count;
};

template <class T>
__global__ __launch_bounds__(kThreads) void add_leaves(const __grid_constant__ Leaves leaves) {
  const MatmulJob& job = leaves.job;
  const auto outputs = static_cast<int>(job.batch * job.m * job.n);
  const auto position = global_thread<int>();
  if (position >= outputs) return;
  const T sum = numerics::add_leaves<T>(leaves.count, [&](int leaf) {
    return static_cast<const T*>(leaves.sums)[leaf * outputs + position];
  });
  finish(job, position / static_cast<int>(job.n), position % static_cast<int>(job.n), sum);
}

int64_t count_tiles(const MatmulJob& job, int tile) {
  return job.batch * ceil_div(job.m, tile) * ceil_div(job.n, tile);
}

template <class T, class S, int Tile, int Depth>
void launch_tiles(const Context& context, const MatmulJob& job, int64_t spans = 1) {
  launch(context, multiply_tiles<T, S, Tile, Depth>, {count_tiles(job, Tile), spans},
         Product{job, static_cast<int>(ceil_div(job.m, Tile)),
                 static_cast<int>(ceil_div(job.n, Tile)), spans > 1 ? kLeaf : job.k});
}

// Takes the largest tile that fills the device and that the output mostly fills.
template <class T, class S>
void matmul(Context& context, const MatmulJob& job) {
  const int processors = multiprocessors();
  const auto suits = [&](int tile) {
    return 2 * smaller(job.m, job.n) > tile && 4 * count_tiles(job, tile) >= 3 * processors;
  };
  // In float64, the leaf and group of the largest tile would not fit the registers.
  if constexpr (sizeof(T) == 4) {
    if (suits(128)) return launch_tiles<T, S, 128, 16>(context, job);
  }
  if (suits(64)) return launch_tiles<T, S, 64, 16>(context, job);

  // Too few tiles for a long k: work on the leaves in parallel, and add them up afterwards.
  constexpr int64_t kMostLeaves = 65535;
  constexpr int64_t kMostSums = int64_t{1} << 24;
  const int64_t leaves = ceil_div(job.k, kLeaf);
  const int64_t outputs = job.batch * job.m * job.n;
  if (count_tiles(job, 32) >= 2 * processors || leaves < 4 || leaves > kMostLeaves ||
      outputs > kMostSums / leaves) {
    return launch_tiles<T, S, 32, 32>(context, job);
  }
  Scratch scratch(context, current_device());
  MatmulJob by_leaf = job;
  by_leaf.bias = nullptr;
  by_leaf.result = Storage::kPlain;
  by_leaf.out = scratch.take<T>(leaves * outputs);
  by_leaf.out_stride = job.n;
  launch_tiles<T, S, 32, 32>(context, by_leaf, leaves);
  launch(context, add_leaves<T>, threads_for(outputs),
         Leaves{job, by_leaf.out, static_cast<int>(leaves)});
}

}  // namespace

void run(Context& context, const MatmulJob& job) {
  // Kernels of their own, since the largest tile has no registers to spare for a choice.
  if (job.operands != Storage::kPlain) return matmul<float, uint16_t>(context, job);
  visit_floating(job.dtype, [&]<class T>(T) { matmul<T, T>(context, job); });
}

}  // namespace samebits::cuda
