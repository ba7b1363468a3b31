// A convolution is a tiled product whose operands are fetched straight from the tensors. Where a
// group has too few filters for a tile, as in a depthwise one, a thread takes each output instead.
// If there are too few outputs to fill the device, leaves or groups are summed apart and then
// added.
#include <cstdlib>
#include <utility>

#include "samebits/cuda/split.h"
#include "samebits/cuda/tile.cuh"
#include "samebits/kernels/convolution.h"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/storage.h"

namespace samebits::cuda {
namespace {
namespace convolution {

using numerics::kGroup;
using numerics::kLeaf;

constexpr int kDims = Patches::kAxes - 1;

// A position, a tap or their sum. Coordinates wrap around, so one comparison finds any padding.
struct Place {
  SAMEBITS_INLINE void add(const Place& other, int64_t times) {
    offset += times * other.offset;
    for (int i = 0; i < kDims; ++i) at[i] += static_cast<uint32_t>(times) * other.at[i];
  }

  int64_t offset;
  uint32_t at[kDims];
};

// The positions or the taps of some patches, as a counter with the innermost digit first.
struct Counter {
  void add_outer(int64_t count, int64_t stride, int dim = -1, int64_t step = 0) {
    if (count <= 1) return;
    Place move = {stride, {}};
    if (dim >= 0) move.at[dim] = static_cast<uint32_t>(step);
    carries[digits] = move;
    carries[digits].add(whole, -1);
    counts[digits++] = static_cast<uint32_t>(count);
    whole = {};
    whole.add(move, count);
  }

  int64_t stride() const { return digits > 0 ? std::abs(carries[0].offset) : INT64_MAX; }

  Place first = {};
  Place carries[Patches::kAxes] = {};  // What a step of each digit adds, as the one before wraps.
  uint32_t counts[Patches::kAxes] = {~0U, ~0U, ~0U, ~0U};
  int digits = 0;
  Place whole = {};  // A full turn of the outermost digit.
};

Counter positions_of(const Patches& patches) {
  Counter counter;
  for (int i = kDims; i >= 0; --i) {
    const Patches::Axis& axis = patches.axes[i];
    counter.add_outer(axis.positions, axis.step * axis.stride, i - 1, axis.step);
    counter.first.offset += axis.start * axis.stride;
    if (i > 0) counter.first.at[i - 1] = static_cast<uint32_t>(axis.start);
  }
  return counter;
}

Counter taps_of(const Patches& patches) {
  Counter counter;
  counter.add_outer(patches.channels, patches.channel_stride);
  for (int i = kDims; i > 0; --i) {
    const Patches::Axis& axis = patches.axes[i];
    counter.add_outer(axis.offsets, axis.dilation * axis.stride, i - 1, axis.dilation);
  }
  return counter;
}

class Walker {
 public:
  __device__ __forceinline__ Walker(const Counter& counter, uint64_t index) : place(counter.first) {
    SAMEBITS_UNROLL for (int i = 0; i < Patches::kAxes; ++i) {
      place.add(counter.carries[i], static_cast<int64_t>(index));
      if (i == kDims) break;
      const uint64_t outer = index / counter.counts[i];
      digits_[i] = static_cast<uint32_t>(index - outer * counter.counts[i]);
      index = outer;
    }
  }

  __device__ __forceinline__ void advance(const Counter& counter, uint32_t steps) {
    SAMEBITS_UNROLL for (int i = 0; i < Patches::kAxes; ++i) {
      place.add(counter.carries[i], steps);
      if (i == kDims || (digits_[i] += steps) < counter.counts[i]) break;
      steps = steps == 1 ? 1 : digits_[i] / counter.counts[i];
      digits_[i] -= steps * counter.counts[i];
    }
  }

  Place place;

 private:
  uint32_t digits_[kDims];
};

// An operand: each of its lines meets each of the other's along the depth.
struct Operand {
  Operand(const Patches& patches, bool over_positions)
      : data(patches.data),
        storage(storage_of(patches.dtype)),
        group_stride(patches.group_stride),
        lines(over_positions ? taps_of(patches) : positions_of(patches)),
        depth(over_positions ? positions_of(patches) : taps_of(patches)),
        along_depth(depth.stride() < lines.stride()) {
    for (int i = 0; i < kDims; ++i) sizes[i] = static_cast<uint32_t>(patches.axes[i + 1].size);
  }

  // The step meets Count lines, which lie `gap` apart.
  template <class T, int Count>
  __device__ __forceinline__ void load(const Place* lines, int gap, const Place& step, bool exists,
                                       T (&values)[Count]) const {
    visit_storage<T>(storage, [&]<class Element>(Element) {
      SAMEBITS_UNROLL for (int j = 0; j < Count; ++j) {
        const Place& line = lines[j * gap];
        bool inside = exists;
        SAMEBITS_UNROLL for (int i = 0; i < kDims; ++i) inside &=
            line.at[i] + step.at[i] < sizes[i];
        const auto* const element = static_cast<const Element*>(data) + line.offset + step.offset;
        values[j] = numerics::convert<T>(inside ? *element : Element{});
      }
    });
  }

  __device__ __forceinline__ Place line(int64_t group, int64_t index) const {
    Place place = Walker(lines, index).place;
    place.offset += group * group_stride;
    return place;
  }

  const void* data;
  Storage storage;
  int64_t group_stride;
  Counter lines;
  Counter depth;
  uint32_t sizes[kDims];
  bool along_depth;  // Whether neighbouring threads should read along the depth.
};

struct Result {
  __device__ __forceinline__ int64_t start(int64_t group) const {
    return blockIdx.y * span_stride + group * group_stride;
  }

  void* data;
  Storage storage;
  int64_t span_stride;
  int64_t group_stride;
  Counter rows;
  Counter columns;
  const void* bias;  // Or none. It is indexed by the group, and by the row or the column.
  int64_t bias_strides[3];
};

struct Plan {
  // The output that a thread takes, if it has one.
  __device__ __forceinline__ bool own(int64_t& group, int64_t& row, int64_t& column) const {
    const int64_t index = global_thread();
    const int64_t rest = index / n;
    const int64_t outer = rest / (groups_inside ? groups : m);
    const int64_t middle = rest - outer * (groups_inside ? groups : m);
    column = index - rest * n;
    group = groups_inside ? middle : outer;
    row = groups_inside ? outer : middle;
    return index < groups * m * n;
  }

  template <class T>
  __device__ __forceinline__ T finished(T sum, int64_t group, int64_t row, int64_t column) const {
    if (result.bias == nullptr) return numerics::canonical(sum);
    const int64_t* const strides = result.bias_strides;
    const int64_t offset = group * strides[0] + row * strides[1] + column * strides[2];
    return numerics::canonical(sum + static_cast<const T*>(result.bias)[offset]);
  }

  template <class T>
  __device__ __forceinline__ void store(T sum, int64_t group, int64_t row, int64_t column) const {
    const int64_t offset =
        Walker(result.rows, row).place.offset + Walker(result.columns, column).place.offset;
    store_stored(finished(sum, group, row, column), result.data, result.storage,
                 result.start(group) + offset);
  }

  Operand a;
  Operand b;
  Result result;
  int64_t groups;
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t span;        // Block y covers this much of k.
  bool groups_inside;  // Whether neighbouring groups lie closer in the result than rows do.
};

// A thread fetches one step of the depth for several lines, whose places are in shared memory.
template <class T, int Tile>
class Fetcher {
 public:
  __device__ __forceinline__ Fetcher(const Operand& operand, const Place* lines, int64_t first)
      : operand_(operand),
        step_(operand.along_depth ? threadIdx.x % kSide : threadIdx.x / kSide),
        line_(operand.along_depth ? threadIdx.x / kSide : threadIdx.x % kSide),
        lines_(lines + line_),
        walker_(operand.depth, first + step_) {}

  __device__ __forceinline__ void fetch(int depth_left) {
    operand_.load(lines_, kSide, walker_.place, step_ < depth_left, values_);
    walker_.advance(operand_.depth, kSide);
  }

  __device__ __forceinline__ void deposit(T* slice) const {
    T* const to = slice + step_ * kSliceStride<T, Tile> + line_;
    SAMEBITS_UNROLL for (int i = 0; i < kCount; ++i) to[i * kSide] = values_[i];
  }

 private:
  static constexpr int kCount = Tile / kSide;

  const Operand& operand_;
  int step_;
  int line_;
  const Place* lines_;
  Walker walker_;
  T values_[kCount];
};

template <class T, int Tile>
__global__ __launch_bounds__(kThreads, 1) void convolve_tiles(const __grid_constant__ Plan p) {
  __shared__ cuda::Tile<T, Tile, Tile, kSide> tile;
  using Mine = Share<T, Tile>;
  // The tile's rows and then its columns. Those past the end repeat the last.
  __shared__ Place lines[2 * Tile];
  __shared__ int64_t offsets[2 * Tile];
  const auto across = static_cast<uint32_t>(ceil_div(p.n, Tile));
  const auto down = static_cast<uint32_t>(ceil_div(p.m, Tile));
  const int64_t column = int64_t{blockIdx.x % across} * Tile;
  const int64_t row = int64_t{blockIdx.x / across % down} * Tile;
  const int64_t group = blockIdx.x / across / down;
  if (threadIdx.x < 2 * Tile) {
    const bool is_row = threadIdx.x < Tile;
    const int64_t index =
        smaller((is_row ? row : column) + threadIdx.x % Tile, (is_row ? p.m : p.n) - 1);
    lines[threadIdx.x] = (is_row ? p.a : p.b).line(group, index);
    offsets[threadIdx.x] = Walker(is_row ? p.result.rows : p.result.columns, index).place.offset;
  }
  __syncthreads();

  const int64_t first = blockIdx.y * p.span;
  Fetcher<T, Tile> a(p.a, lines, first);
  Fetcher<T, Tile> b(p.b, lines + Tile, first);
  const int64_t start = p.result.start(group);
  const auto store = [&](const T(&sums)[Mine::kSize][Mine::kSize], bool is_first, bool is_last) {
    SAMEBITS_UNROLL for (int i = 0; i < Mine::kSize; ++i) {
      SAMEBITS_UNROLL for (int j = 0; j < Mine::kSize; ++j) {
        const int r = Mine::position(thread_row(), i);
        const int c = Mine::position(thread_column(), j);
        if (row + r >= p.m || column + c >= p.n) continue;
        const int64_t offset = start + offsets[r] + offsets[Tile + c];
        const T sum = (is_first ? T{0} : static_cast<T*>(p.result.data)[offset]) + sums[i][j];
        store_stored(is_last ? p.finished(sum, group, row + r, column + c) : sum, p.result.data,
                     p.result.storage, offset);
      }
    }
  };
  tile.multiply(a, b, smaller(p.span, p.k - first), store);
}

template <class T>
__global__ __launch_bounds__(kThreads) void convolve_singly(const __grid_constant__ Plan p) {
  int64_t group, row, column;
  if (!p.own(group, row, column)) return;
  const Place a_line = p.a.line(group, row);
  const Place b_line = p.b.line(group, column);
  const int64_t first = blockIdx.y * p.span;
  const int64_t depth = smaller(p.span, p.k - first);
  Walker a(p.a.depth, first);
  Walker b(p.b.depth, first);
  const T sum = numerics::add_leaves<T>(static_cast<int>(ceil_div(depth, kLeaf)), [&](int leaf) {
    T chain(0);
    SAMEBITS_ROLLED for (auto left =
                             static_cast<int>(smaller(depth - int64_t{leaf} * kLeaf, kLeaf));
                         left > 0; --left) {
      T x[1], y[1];
      p.a.load(&a_line, 0, a.place, true, x);
      p.b.load(&b_line, 0, b.place, true, y);
      chain = numerics::fma(x[0], y[0], chain);
      a.advance(p.a.depth, 1);
      b.advance(p.b.depth, 1);
    }
    return chain;
  });
  p.store(sum, group, row, column);
}

struct Spans {
  Plan plan;
  const void* sums;  // (count, groups, m, n)
  int count;
  int per_group;  // Of a dot product's groups.
};

template <class T>
__global__ __launch_bounds__(kThreads) void add_spans(const __grid_constant__ Spans spans) {
  const Plan& p = spans.plan;
  int64_t group, row, column;
  if (!p.own(group, row, column)) return;
  const T* const sums = static_cast<const T*>(spans.sums) + (group * p.m + row) * p.n + column;
  p.store(sum_of_spans(sums, p.groups * p.m * p.n, spans.count, spans.per_group), group, row,
          column);
}

// Neighbouring threads write neighbouring columns, so those are whatever lies closer in the result.
Plan plan_of(const ConvolutionJob& job) {
  Plan p = {.a = {job.a, job.over_positions},
            .b = {job.b, job.over_positions},
            .result = {job.result.data,
                       storage_of(job.result.dtype),
                       0,
                       job.result.group_stride,
                       positions_of(job.result),
                       taps_of(job.result),
                       job.bias,
                       {job.columns(), 0, 1}},
            .groups = job.groups,
            .m = job.rows(),
            .n = job.columns(),
            .k = job.depth(),
            .span = job.depth(),
            .groups_inside = std::abs(job.result.group_stride) < positions_of(job.result).stride()};
  if (!p.groups_inside && p.result.rows.stride() < p.result.columns.stride()) {
    std::swap(p.a, p.b);
    std::swap(p.m, p.n);
    std::swap(p.result.rows, p.result.columns);
    std::swap(p.result.bias_strides[1], p.result.bias_strides[2]);
  }
  return p;
}

template <class T>
void convolve(Context& context, const ConvolutionJob& job) {
  const Plan whole = plan_of(job);
  const int64_t outputs = whole.groups * whole.m * whole.n;
  const auto tiles = [&](int tile) {
    return whole.groups * ceil_div(whole.m, tile) * ceil_div(whole.n, tile);
  };
  constexpr double kSingleStep = 64 * kThreads;  // A block's, whose threads each walk and load.
  void (*kernel)(Plan) = convolve_singly<T>;
  int64_t blocks = threads_for(outputs).blocks;
  Split best = split(blocks, kSingleStep, whole.k, outputs);
  const auto consider = [&](void (*tiled)(Plan), int tile) {
    const Split own = split(tiles(tile), step_of(tile, tile), whole.k, outputs);
    if (own.cost >= best.cost) return;
    kernel = tiled;
    blocks = tiles(tile);
    best = own;
  };
  consider(convolve_tiles<T, 64>, 64);
  // In float64, the leaf and group of the larger tile would not fit the registers.
  if constexpr (sizeof(T) == 4) consider(convolve_tiles<T, 128>, 128);

  const int64_t span = best.span;
  // A tile's earlier groups wait in the result, which half precision would round.
  if (span == whole.k && (whole.k <= kGroup || whole.result.storage == Storage::kPlain)) {
    return launch(context, kernel, {blocks}, whole);
  }
  const int64_t spans = ceil_div(whole.k, span);
  Scratch scratch(context, current_device());
  Plan apart = whole;
  apart.span = span;
  apart.result = {scratch.take<T>(spans * outputs),
                  Storage::kPlain,
                  outputs,
                  whole.m * whole.n,
                  {},
                  {},
                  nullptr,
                  {}};
  apart.result.rows.add_outer(whole.m, whole.n);
  apart.result.columns.add_outer(whole.n, 1);
  launch(context, kernel, {blocks, spans}, apart);
  launch(context, add_spans<T>, threads_for(outputs),
         Spans{whole, apart.result.data, static_cast<int>(spans),
               span == kLeaf ? numerics::kLeavesPerGroup : 1});
}

}  // namespace convolution
}  // namespace

void run(Context& context, const ConvolutionJob& job) {
  // Long sums in half precision pass through scratch memory, so they go a few samples at a time.
  const int64_t samples = job.result.axes[0].positions;
  const bool waits =
      !job.over_positions && job.result.dtype != job.dtype && job.depth() > numerics::kGroup;
  const int64_t each = job.groups * job.rows() / samples * job.columns();
  const int64_t count = waits ? larger(kMostSums / each, 1) : samples;
  ConvolutionJob part = job;
  for (int64_t first = 0; first < samples; first += count) {
    for (Patches* const patches : {&part.a, &part.result}) {
      if (!waits) break;
      patches->axes[0].start = first;
      patches->axes[0].positions = smaller(count, samples - first);
    }
    visit_floating(job.dtype, [&]<class T>(T) { convolution::convolve<T>(context, part); });
  }
}

}  // namespace samebits::cuda
