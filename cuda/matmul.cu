// Products of strided matrices, a tile to a block. Earlier groups of a sum wait in the output.
#include "samebits/cuda/product.h"
#include "samebits/cuda/split.h"
#include "samebits/cuda/tile.cuh"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {
namespace {

using numerics::kGroup;
using numerics::kLeaf;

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

// Adds a group to what the result holds of the earlier ones, which is then of type T.
template <class Tile, class Stored, class T = typename Tile::Element>
__device__ __forceinline__ void store_tile(const Product& p, int64_t pair, int64_t row,
                                           int64_t column, const typename Tile::Sums& group,
                                           bool first_group, bool last_group) {
  using Across = typename Tile::Across;
  using Run = Pack<Stored, Across::kRun>;
  const MatmulJob& job = p.job;
  Stored* const out = static_cast<Stored*>(job.out) +
                      ((blockIdx.y * job.batch + pair) * p.out_rows + row) * job.out_stride +
                      column;
  const auto* const bias = last_group ? static_cast<const Stored*>(job.bias) : nullptr;
  const bool aligned =
      reinterpret_cast<uintptr_t>(out) % sizeof(Run) == 0 && job.out_stride % Across::kRun == 0;
  const auto height = static_cast<int>(smaller(job.m - row, Tile::kRows));
  const auto width = static_cast<int>(smaller(job.n - column, Tile::kColumns));
  SAMEBITS_UNROLL for (int j = 0; j < Across::kSize; j += Across::kRun) {
    const int c = Across::position(thread_column(), j);
    const int inside = width - c;
    const Run addend = Run::load_some(bias + column + c, bias != nullptr ? inside : 0);
    SAMEBITS_UNROLL for (int i = 0; i < Tile::Down::kSize; ++i) {
      const int r = Tile::Down::position(thread_row(), i);
      if (r >= height) continue;
      Stored* const to = out + r * job.out_stride + c;
      // The sums are never -0, so the zeros that stand in for absent terms change nothing.
      Run sum = Run::load_some(to, first_group || !std::is_same_v<Stored, T> ? 0 : inside);
      SAMEBITS_UNROLL for (int l = 0; l < Across::kRun; ++l) {
        using numerics::convert;
        sum.values[l] = convert<Stored>(numerics::canonical(
            (convert<T>(sum.values[l]) + group[i][j + l]) + convert<T>(addend.values[l])));
      }
      sum.store_some(to, inside, aligned);
    }
  }
}

// A and B are how the operands are stored, as a Fetcher has it.
template <class Tile, class A, class B, int Blocks>
__global__ __launch_bounds__(kThreads,
                             Blocks) void multiply_tiles(const __grid_constant__ Product p) {
  using T = typename Tile::Element;
  extern __shared__ Pack<char, 16> memory[];
  const MatmulJob& job = p.job;
  const auto across = static_cast<uint32_t>(ceil_div(job.n, Tile::kColumns));
  const auto down = static_cast<uint32_t>(ceil_div(job.m, Tile::kRows));
  const int64_t column = int64_t{blockIdx.x % across} * Tile::kColumns;
  const int64_t row = int64_t{blockIdx.x / across % down} * Tile::kRows;
  const int64_t pair = blockIdx.x / across / down;
  const int64_t first = blockIdx.y * p.span;
  Matrix<const A> a_matrix = job.a.as<const A>().from(row, first);
  Matrix<const B> b_matrix = job.b.as<const B>().from(first, column).transposed();
  a_matrix.data += job.a_batch.offset(pair);
  b_matrix.data += job.b_batch.offset(pair);
  Fetcher<T, A, Tile::kRows, Tile::kDepth> a(a_matrix, job.operands, job.m - row);
  Fetcher<T, B, Tile::kColumns, Tile::kDepth> b(b_matrix, job.operands, job.n - column);
  reinterpret_cast<Tile*>(memory)->multiply(
      a, b, smaller(p.span, job.k - first),
      [&](const typename Tile::Sums& group, bool first_group, bool last_group) {
        const auto store = [&]<class Stored>(Stored) {
          store_tile<Tile, Stored>(p, pair, row, column, group, first_group, last_group);
        };
        if constexpr (std::is_same_v<A, T>) {
          store(T{});
        } else {
          visit_storage<T>(job.result, store);
        }
      });
}

struct Spans {
  Product product;
  const void* sums;  // (count, batch * m, n)
  int count;
  int per_group;  // Of a dot product's groups.
};

template <class T>
__global__ __launch_bounds__(kThreads) void add_spans(const __grid_constant__ Spans spans) {
  const MatmulJob& job = spans.product.job;
  const int64_t outputs = job.batch * job.m * job.n;
  const int64_t position = global_thread();
  if (position >= outputs) return;
  const T sum = sum_of_spans(static_cast<const T*>(spans.sums) + position, outputs, spans.count,
                             spans.per_group);
  const int64_t row = position / job.n;
  spans.product.finish(row / job.m, row % job.m, position % job.n, sum);
}

// Calls launcher(product, spans) for the sums of each `span` of k apart, and adds them afterwards.
template <class T, class Launcher>
void in_spans(Context& context, const Product& product, int64_t span, const Launcher& launcher) {
  const MatmulJob& job = product.job;
  const int64_t outputs = job.batch * job.m * job.n;
  const int64_t spans = ceil_div(job.k, span);
  Scratch scratch(context, current_device());
  Product apart = product;
  apart.job.bias = nullptr;
  apart.job.result = Storage::kPlain;
  apart.job.out = scratch.take<T>(spans * outputs);
  apart.job.out_stride = job.n;
  apart.out_rows = job.m;
  apart.span = span;
  launcher(apart, spans);
  launch(context, add_spans<T>, threads_for(outputs),
         Spans{product, apart.job.out, static_cast<int>(spans),
               span == kLeaf ? numerics::kLeavesPerGroup : 1});
}

struct Choice {
  void (*kernel)(Product) = nullptr;
  Launch shape;
  Split split = {};
};

template <class T, class A, class B>
Choice cheapest_tile(const MatmulJob& job) {
  Choice best;
  const auto consider = [&]<class Tile, int Blocks>() {
    const int64_t tiles =
        job.batch * ceil_div(job.m, Tile::kRows) * ceil_div(job.n, Tile::kColumns);
    const Split own =
        split(tiles, step_of(Tile::kRows, Tile::kColumns), job.k, job.batch * job.m * job.n);
    if (best.kernel != nullptr && best.split.cost <= own.cost) return;
    best = {multiply_tiles<Tile, A, B, Blocks>, {tiles, 1, sizeof(Tile)}, own};
  };
  // In float64, the leaf and group of the largest tile would not fit the registers.
  if constexpr (sizeof(T) == 4 && std::is_same_v<A, B>) {
    consider.template operator()<Tile<T, 128, 128, 16>, 1>();
  }
  consider.template operator()<Tile<T, 64, 64, 16>, sizeof(T) == 4 ? 2 : 1>();
  consider.template operator()<Tile<T, 32, 32, 32>, 2>();
  return best;
}

template <class T, class A, class B>
void multiply_as(Context& context, const Product& product) {
  const MatmulJob& job = product.job;
  if (smaller(job.m, job.n) <= kThin && job.k <= kMostSpans * kGroup) {
    const auto thin = [&](const Product& each, int64_t spans) {
      multiply_thin(context, each, spans);
    };
    return job.k > kGroup ? in_spans<T>(context, product, kGroup, thin) : thin(product, 1);
  }
  Choice choice = cheapest_tile<T, A, B>(job);
  const auto tiled = [&](const Product& each, int64_t spans) {
    choice.shape.blocks_y = spans;
    launch(context, choice.kernel, choice.shape, each);
  };
  const int64_t span = choice.split.span;
  // A result in half precision cannot hold the earlier groups.
  const bool waits = span < job.k || (job.k > kGroup && job.result != Storage::kPlain);
  waits ? in_spans<T>(context, product, span, tiled) : tiled(product, 1);
}

}  // namespace

// Half precision has kernels of its own, since the largest tile has no registers to spare for a
// choice.
void multiply(Context& context, const Product& product) {
  if (product.job.operands == Storage::kPlain) {
    return visit_floating(product.job.dtype,
                          [&]<class T>(T) { multiply_as<T, T, T>(context, product); });
  }
  product.is_a_plain ? multiply_as<float, float, uint16_t>(context, product)
                     : multiply_as<float, uint16_t, uint16_t>(context, product);
}

void run(Context& context, const MatmulJob& job) { multiply(context, {job}); }

}  // namespace samebits::cuda
