#include "samebits/cuda/product.h"
#include "samebits/cuda/row.cuh"
#include "samebits/kernels/attention.h"

namespace samebits::cuda {
namespace {

struct LargestIndex {
  static constexpr int kStart = -kMaxKeys;
  __device__ __forceinline__ static int join(int a, int b) { return a < b ? b : a; }
};

// Each warp finds a span for itself.
template <class Kept>
__device__ __forceinline__ numerics::Span span_in_warp(int size, const Kept& kept) {
  int minus_first = LargestIndex::kStart;
  int last = LargestIndex::kStart;
  _Pragma("unroll 4") for (int j = lane_in_warp(); j < size; j += kWarpSize) {
    const bool is_kept = kept(j);
    minus_first = LargestIndex::join(minus_first, is_kept ? -j : LargestIndex::kStart);
    last = is_kept ? j : last;
  }
  const int first = -fold_warp<LargestIndex>(minus_first);
  last = fold_warp<LargestIndex>(last);
  return last < 0 ? numerics::Span{} : numerics::Span{first, last + 1 - first};
}

template <class T>
struct Rows {
  template <class Kept>
  __device__ __forceinline__ numerics::Span span(int64_t size, const Kept& kept) const {
    return span_in_warp(static_cast<int>(size), kept);
  }
  __device__ __forceinline__ Row<T> walker(int64_t size) const { return {keys, size}; }

  int64_t keys;
};

template <class T>
__global__ __launch_bounds__(kThreads, kRowBlocks<T>) void rewrite_rows(
    const __grid_constant__ AttentionRowsJob job) {
  const int64_t row = own_row(job.keys);
  if (row < job.batch * job.queries) job.run<T>(Rows<T>{job.keys}, row);
}

// A plain product is right for a row whose leaves count from 0, unless a skipped weight has met a
// value that is not finite, which gives NaN. A warp looks at each row, and does any other again.
template <class T>
__global__ __launch_bounds__(kThreads,
                             1) void mend_skipping(const __grid_constant__ SkippingProductJob job) {
  using numerics::is_skipped;
  using numerics::kLeaf;
  const int64_t index = global_thread() / kWarpSize;
  if (index >= job.batch * job.m) return;
  const int64_t pair = index / job.m;
  const int64_t row = index - pair * job.m;
  const T* const weights = job.a.as<const T>().at(row, 0) + pair * job.m * job.k;
  const auto weight = [&](int j) { return weights[j * job.a.column_stride]; };
  T* const out = job.out_row<T>(pair, row);
  bool is_wrong = job.k > kLeaf && is_skipped(weight(0));
  SAMEBITS_ROLLED for (int64_t column = lane_in_warp(); column < job.n; column += kWarpSize) {
    is_wrong |= out[column] != out[column];
  }
  if (!__any_sync(~0U, is_wrong)) return;

  const auto span =
      span_in_warp(static_cast<int>(job.k), [&](int j) { return !is_skipped(weight(j)); });
  const auto end = static_cast<int>(span.first + span.size);
  const int64_t values = job.b.layout.offset(pair);
  SAMEBITS_ROLLED for (int64_t column = lane_in_warp(); column < job.n; column += kWarpSize) {
    const auto leaves = static_cast<int>(ceil_div(span.size, kLeaf));
    out[column] = numerics::canonical(numerics::add_leaves<T>(leaves, [&](int leaf) {
      constexpr int kInFlight = 16;
      const int start = static_cast<int>(span.first) + leaf * kLeaf;
      T sum = 0;
      SAMEBITS_ROLLED for (int first = start; first < min(end, start + kLeaf); first += kInFlight) {
        T w[kInFlight];
        T v[kInFlight];
        visit_storage<T>(job.b_storage, [&]<class Stored>(Stored) {
          SAMEBITS_UNROLL for (int i = 0; i < kInFlight; ++i) {
            const int j = min(first + i, end - 1);
            w[i] = weight(j);
            v[i] = numerics::convert<T>(
                static_cast<const Stored*>(job.b.data)[values + j * job.b_stride + column]);
          }
        });
        SAMEBITS_UNROLL for (int i = 0; i < kInFlight; ++i) {
          sum = numerics::select(first + i < end && !is_skipped(w[i]),
                                 numerics::fma(w[i], v[i], sum), sum);
        }
      }
      return sum;
    }));
  }
}

}  // namespace

void run(Context& context, const AttentionRowsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, rewrite_rows<T>, threads_for_rows<T>(job.batch * job.queries, job.keys), job);
  });
}

void run(Context& context, const SkippingProductJob& job) {
  Layout weights;
  weights.add_outer(job.batch, job.m * job.k);
  multiply(context, {.job = {.dtype = job.dtype,
                             .m = job.m,
                             .n = job.n,
                             .k = job.k,
                             .a = job.a,
                             .b = {job.b.data, job.b_stride, 1},
                             .out = job.out,
                             .out_stride = job.n,
                             .batch = job.batch,
                             .a_batch = weights,
                             .b_batch = job.b.layout,
                             .operands = job.b_storage},
                     .is_a_plain = true,
                     .out_rows = job.out_rows});
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, mend_skipping<T>, threads_for(job.batch * job.m * kWarpSize), job);
  });
}

}  // namespace samebits::cuda
