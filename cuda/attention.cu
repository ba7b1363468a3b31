#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/attention.h"

namespace samebits::cuda {
namespace {

// A walker of numerics/rows.h that gives a row of up to kMaxKeys elements to one warp.
template <class T>
struct WarpRow : Reducing<WarpRow<T>> {
  template <class Reduction, class Term>
  __device__ __forceinline__ T reduce(const Term& term) const {
    T of_blocks = Reduction::kStart;
    for (int first = 0; first < size; first += numerics::kSumBlock) {
      const T result = reduce_in_warp<Reduction, T>(
          numerics::block_size(size, first), [&](int i) { return term(Element<T>{first + i}); });
      if (size <= numerics::kSumBlock) return result;
      if (first / numerics::kSumBlock % kWarpSize == lane_in_warp()) {
        of_blocks = Reduction::join(of_blocks, result);
      }
    }
    return fold_warp<Reduction>(of_blocks);
  }

  template <class Body>
  __device__ __forceinline__ void each(const Body& body) const {
    for (int i = lane_in_warp(); i < size; i += kWarpSize) body(Element<T>{i});
  }

  int size;
};

struct LargestIndex {
  static constexpr int kStart = -kMaxKeys;
  __device__ __forceinline__ static int join(int a, int b) { return a < b ? b : a; }
};

template <class T>
struct WarpRows {
  template <class Kept>
  __device__ __forceinline__ numerics::Span span(int64_t size, const Kept& kept) const {
    const auto largest = [&](int sign) {
      return reduce_in_warp<LargestIndex, int>(
          static_cast<int>(size), [&](int j) { return kept(j) ? sign * j : LargestIndex::kStart; });
    };
    const int first = -largest(-1);
    const int last = largest(1);
    return last < 0 ? numerics::Span{} : numerics::Span{first, last + 1 - first};
  }

  __device__ __forceinline__ WarpRow<T> walker(int64_t size) const {
    return {{}, static_cast<int>(size)};
  }
};

template <class T>
__global__ __launch_bounds__(kThreads,
                             1) void rewrite_rows(const __grid_constant__ AttentionRowsJob job) {
  const int64_t row = global_thread() / kWarpSize;
  if (row < job.batch * job.queries) job.run<T>(WarpRows<T>(), row);
}

// The threads of a row read the same weight at once, and neighbouring values.
template <class T>
__global__ __launch_bounds__(kThreads, 1) void multiply_skipping(
    const __grid_constant__ SkippingProductJob job) {
  const int64_t row = global_thread() / job.n;
  if (row >= job.batch * job.m) return;
  const int64_t column = global_thread() % job.n;
  job.run<T>(row / job.m, row % job.m, Element<T>{column}, [&](int64_t offset) {
    return load_stored<T>(job.b.data, job.b_storage, offset + column);
  });
}

}  // namespace

void run(Context& context, const AttentionRowsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, rewrite_rows<T>, threads_for(job.batch * job.queries * kWarpSize), job);
  });
}

void run(Context& context, const SkippingProductJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, multiply_skipping<T>, threads_for(job.batch * job.m * job.n), job);
  });
}

}  // namespace samebits::cuda
