// A product of a few rows with many columns, which reads each column once. A thread takes one leaf
// of one column, and the block then adds its leaves in order. Few columns by many rows is the same,
// transposed.
#include <bit>

#include "samebits/cuda/pack.cuh"
#include "samebits/cuda/product.h"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {
namespace {
namespace thin {

using numerics::kLeaf;

// Lines that run along k.
struct Side {
  Matrix<const void> lines;
  Layout batch;
  Storage storage;
  int64_t count;
};

struct Plan {
  Product product;
  Side few;
  Side many;
  bool is_transposed;
  int columns;  // Of a block. It is a power of two.
};

// Some steps along a line, with zeros past its end.
template <class T>
struct Run {
  static constexpr int kSize = 128 / sizeof(T);

  __device__ __forceinline__ Run(const Side& side, int64_t offset, int left) {
    const int64_t stride = side.lines.column_stride;
    visit_storage<T>(side.storage, [&]<class Stored>(Stored) {
      constexpr int kEach = kPack<Stored>;
      const Stored* from = static_cast<const Stored*>(side.lines.data) + offset;
      Pack<Stored> packs[kSize / kEach];
      if (stride == 1 && left >= kSize && is_pack_aligned(from)) {
        SAMEBITS_UNROLL for (int i = 0; i < kSize; i += kEach) {
          packs[i / kEach] = Pack<Stored>::load(from + i);
        }
        SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i) {
          values[i] = numerics::convert<T>(packs[i / kEach].values[i % kEach]);
        }
      } else {
        Stored singles[kSize];
        SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i, from += stride) {
          singles[i] = i < left ? *from : Stored{};
        }
        SAMEBITS_UNROLL for (int i = 0; i < kSize; ++i) values[i] =
            numerics::convert<T>(singles[i]);
      }
    });
  }

  T values[kSize];
};

template <class T>
__global__ __launch_bounds__(kThreads, 2) void multiply_leaves(const __grid_constant__ Plan p) {
  __shared__ T leaves[kThin][kThreads];
  __shared__ T groups[kThin][kThreads];
  const MatmulJob& job = p.product.job;
  const auto across = static_cast<uint32_t>(ceil_div(p.many.count, p.columns));
  const int64_t pair = blockIdx.x / across;
  const int64_t first_column = int64_t{blockIdx.x % across} * p.columns;
  const auto rows = static_cast<int>(p.few.count);
  const int at_once = kThreads / p.columns;
  const int place = threadIdx.x % p.columns;
  const int slot = threadIdx.x / p.columns;
  const bool has_column = first_column + place < p.many.count;
  const int64_t few = p.few.batch.offset(pair);
  const int64_t many = p.many.batch.offset(pair) + (first_column + place) * p.many.lines.row_stride;
  const int64_t start = blockIdx.y * p.product.span;
  const auto depth = static_cast<int>(smaller(p.product.span, job.k - start));

  SAMEBITS_ROLLED for (int row = slot; row < rows; row += at_once) groups[row][place] = 0;
  SAMEBITS_ROLLED for (int first = 0; first < depth; first += at_once * kLeaf) {
    SAMEBITS_ROLLED for (int row = 0; row < rows; ++row) leaves[row][threadIdx.x] = 0;
    const int end = has_column ? min(depth, first + (slot + 1) * kLeaf) : 0;
    SAMEBITS_ROLLED for (int k = first + slot * kLeaf; k < end; k += Run<T>::kSize) {
      const Run<T> column(p.many, many + (start + k) * p.many.lines.column_stride, end - k);
      SAMEBITS_ROLLED for (int row = 0; row < rows; ++row) {
        const Matrix<const void>& lines = p.few.lines;
        const Run<T> line(p.few, few + row * lines.row_stride + (start + k) * lines.column_stride,
                          end - k);
        T sum = leaves[row][threadIdx.x];
        SAMEBITS_UNROLL for (int i = 0; i < Run<T>::kSize; ++i) {
          sum = numerics::fma(line.values[i], column.values[i], sum);
        }
        leaves[row][threadIdx.x] = sum;
      }
    }
    __syncthreads();
    SAMEBITS_ROLLED for (int row = slot; row < rows; row += at_once) {
      T group = groups[row][place];
      _Pragma("unroll 4") for (int i = place; i < kThreads; i += p.columns) group =
          group + leaves[row][i];
      groups[row][place] = group;
    }
    __syncthreads();
  }
  SAMEBITS_ROLLED for (int row = has_column ? slot : rows; row < rows; row += at_once) {
    const int64_t column = first_column + place;
    p.product.finish(blockIdx.y * job.batch + pair, p.is_transposed ? column : row,
                     p.is_transposed ? row : column, groups[row][place]);
  }
}

}  // namespace thin
}  // namespace

void multiply_thin(const Context& context, const Product& product, int64_t spans) {
  const MatmulJob& job = product.job;
  const thin::Side rows = {job.a, job.a_batch, product.is_a_plain ? Storage::kPlain : job.operands,
                           job.m};
  const thin::Side columns = {job.b.transposed(), job.b_batch, job.operands, job.n};
  const bool is_transposed = job.n < job.m;
  thin::Plan plan = {product, is_transposed ? columns : rows, is_transposed ? rows : columns,
                     is_transposed, 0};
  // A block takes all of a group's leaves at once, unless a warp's width of columns still fills the
  // device.
  const int64_t count = plan.many.count;
  const int64_t most = job.batch * spans * count >= 64 * multiprocessors() ? 8 : 32;
  const int64_t leaves = smaller(ceil_div(product.span, numerics::kLeaf), most);
  plan.columns = kThreads / static_cast<int>(std::bit_ceil<uint64_t>(leaves));
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, thin::multiply_leaves<T>, {job.batch * ceil_div(count, plan.columns), spans},
           plan);
  });
}

}  // namespace samebits::cuda
