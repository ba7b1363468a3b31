// The order leaves one thread for each line. So that it never waits for global memory, its block
// carries a tile of several lines in and out through shared memory.
#include <bit>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/scan.h"

namespace samebits::cuda {
namespace {

constexpr int kCarried = 8;  // By each thread.
constexpr int kScanned = kThreads * kCarried;

struct Scan {
  ScanJob job;
  int lines;  // Of a tile. It is a power of two.
};

template <class T>
__global__ __launch_bounds__(kThreads, 2) void scan(const __grid_constant__ Scan plan) {
  // A spare element after each line spreads the lines over the banks.
  __shared__ double tile[kScanned + kThreads];
  const ScanJob& job = plan.job;
  const int length = kScanned / plan.lines;
  const int64_t first_line = int64_t{blockIdx.x} * plan.lines;
  const int64_t lines = job.outer * job.inner - first_line;

  // Neighbouring threads carry what lies close in memory.
  int places[kCarried];
  int steps[kCarried];
  int64_t offsets[kCarried];
  SAMEBITS_UNROLL for (int j = 0; j < kCarried; ++j) {
    const int element = j * kThreads + threadIdx.x;
    const int line = job.inner > 1 ? element % plan.lines : element / length;
    const int step = job.inner > 1 ? element / plan.lines : element % length;
    places[j] = line * (length + 1) + step;
    steps[j] = line < lines ? step : kScanned;
    offsets[j] = job.start(first_line + line) + step * job.inner;
  }
  T carried[kCarried];
  const auto left_from = [&](int64_t first) {
    return static_cast<int>(smaller(job.size - first, length));
  };
  const auto fetch = [&](int64_t first) {
    const T* const from = static_cast<const T*>(job.input) + first * job.inner;
    SAMEBITS_UNROLL for (int j = 0; j < kCarried; ++j) {
      carried[j] = steps[j] < left_from(first) ? from[offsets[j]] : static_cast<T>(job.unit());
    }
  };

  double running = job.unit();
  fetch(0);
  for (int64_t first = 0; first < job.size; first += length) {
    SAMEBITS_UNROLL for (int j = 0; j < kCarried; ++j) tile[places[j]] = carried[j];
    __syncthreads();
    fetch(first + length);
    double* const own = tile + threadIdx.x * (length + 1);
    const int left = threadIdx.x < plan.lines ? left_from(first) : 0;
    const auto walk = [&](auto join) {
      _Pragma("unroll 4") for (int i = 0; i < left; i += kCarried) {
        SAMEBITS_UNROLL for (int j = 0; j < kCarried; ++j) own[i + j] = running = join(own[i + j]);
      }
    };
    job.product ? walk([&](double x) { return running * x; })
                : walk([&](double x) { return running + x; });
    __syncthreads();
    SAMEBITS_UNROLL for (int j = 0; j < kCarried; ++j) {
      if (job.only_last || steps[j] >= left_from(first)) continue;
      job.store<T>(first * job.inner + offsets[j], tile[places[j]]);
    }
  }
  if (job.only_last && threadIdx.x < smaller(lines, plan.lines)) {
    job.store<T>(first_line + threadIdx.x, running);
  }
}

}  // namespace

void run(Context& context, const ScanJob& job) {
  // As many lines as leave a few blocks for each multiprocessor. Lines that are contiguous keep a
  // length that coalesces.
  const int64_t count = job.outer * job.inner;
  const int64_t filling = kScanned / larger(job.size, 1);
  const int64_t most = job.inner > 1 ? kThreads : kScanned / 64;
  const int64_t wanted = larger(smaller(count / (2 * multiprocessors()), most), larger(filling, 1));
  const auto lines = static_cast<int>(std::bit_floor<uint64_t>(smaller(wanted, kThreads)));
  visit_floating(job.dtype, [&]<class T>(T) {
    launch(context, scan<T>, {.blocks = ceil_div(count, lines)}, Scan{job, lines});
  });
}

}  // namespace samebits::cuda
