// A row that fits goes through all its steps in shared memory. A longer one takes a launch for each
// step, and one for every few stages.
#include <utility>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/fourier.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

using Kind = FourierStep::Kind;
using numerics::Complex;

constexpr int64_t kPlainSharedBytes = 48 << 10;  // That a kernel gets without asking.
constexpr int kBundleBytes = 16 << 10;           // Of each buffer in `run_stages`.
constexpr int kSectorBytes = 32;

// Points in shared or global memory, each of which moves in one access.
template <class T>
struct Points {
  __device__ __forceinline__ Complex<T> load(int i) const {
    const Pack<T, 2> point = first[i * gap];
    return {point.values[0], point.values[1]};
  }
  __device__ __forceinline__ void store(int i, Complex<T> x) const {
    first[i * gap] = {{x.real, x.imag}};
  }

  Pack<T, 2>* first;
  int gap;
};

// The threads that share some work, of which this is one.
struct Team {
  template <class Body>
  __device__ __forceinline__ void each(int count, const Body& body) const {
    SAMEBITS_ROLLED for (int i = member; i < count; i += size) body(i);
  }

  int member;
  int size;
};

template <class T>
__device__ __forceinline__ Pack<T, 2>* shared_points() {
  extern __shared__ Pack<char, 16> memory[];
  return reinterpret_cast<Pack<T, 2>*>(memory);
}

template <class T>
__device__ __forceinline__ void exchange(Points<T>& from, Points<T>& to) {
  const Points<T> spare = from;
  from = to;
  to = spare;
  __syncthreads();
}

template <class T>
__device__ __forceinline__ Complex<T> entry(const FourierJob& job, int64_t at) {
  const T* const table = static_cast<const T*>(job.table);
  return {table[at], table[job.pitch + at]};
}

// Result k of a step that is not the stages.
template <class T>
__device__ __forceinline__ Complex<T> step_result(const FourierJob& job, const FourierStep& step,
                                                  Points<T> from, int k) {
  if (step.kind == Kind::kUntangle) {
    const auto point = [&](int i) {
      return from.load(i == step.results - 1 && i == step.given ? 0 : i);
    };
    return numerics::untangled(point(k), point(step.given - k), entry<T>(job, step.origin + k));
  }
  if (k >= step.given) return {0, 0};
  const Complex<T> x = from.load(k);
  return Complex<T>{x.real, step.conjugates ? -x.imag : x.imag} * entry<T>(job, step.origin + k);
}

// Consecutive stages, which join `size` subsequences into one.
struct Stages {
  int first;
  int end;
  int done;  // Before them.
  int size;
};

// Takes point `place` of each of those subsequences through the stages, and leaves them in `from`.
template <class T>
__device__ __forceinline__ void transform(const FourierJob& job, const Stages& stages, int place,
                                          Team team, Points<T>& from, Points<T>& to) {
  int joined = 1;
  SAMEBITS_ROLLED for (int stage = stages.first; stage < stages.end;
                       joined *= job.radices[stage++]) {
    visit_radix(job.radices[stage], [&](auto radix) {
      constexpr int kRadix = decltype(radix)::value;
      const int butterflies = stages.size / kRadix;
      const int done = stages.done * joined;
      team.each(butterflies, [&](int i) {
        const auto k = static_cast<int>(static_cast<unsigned>(i) % static_cast<unsigned>(joined));
        Complex<T> x[kRadix];
        SAMEBITS_UNROLL for (int j = 0; j < kRadix; ++j) x[j] = from.load(i + j * butterflies);
        if (stage > 0) {
          SAMEBITS_UNROLL for (int j = 1; j < kRadix; ++j) {
            x[j] = x[j] * entry<T>(job, j * done + k * stages.done + place);
          }
        }
        numerics::butterfly(x);
        SAMEBITS_UNROLL for (int j = 0; j < kRadix; ++j) {
          to.store((i - k) * kRadix + k + j * joined, x[j]);
        }
      });
    });
    exchange(from, to);
  }
}

struct ShortRows {
  FourierJob job;
  int rows;   // In a block: a power of two.
  int pitch;  // Between two of them in a buffer.
};

// Calls body(row of the block, its memory, i) for each of the rows' points. Neighbouring threads
// take what lies closer: the points of a row, or the rows.
template <class T, class Body>
__device__ __forceinline__ void each_point(const ShortRows& block, const FourierRows& rows,
                                           const Body& body) {
  const auto thread = static_cast<int>(threadIdx.x);
  const int size = kThreads / block.rows;
  const bool are_columns = rows.are_columns();
  const int row = are_columns ? thread % block.rows : thread / size;
  const int64_t index = int64_t{blockIdx.x} * block.rows + row;
  if (index >= block.job.rows) return;
  T* const memory = rows.row<T>(index);
  const Team team = {are_columns ? thread / block.rows : thread % size, size};
  team.each(rows.count, [&](int i) { body(row, memory, i); });
}

template <class T>
__global__ __launch_bounds__(kThreads,
                             1) void run_short_rows(const __grid_constant__ ShortRows block) {
  const FourierJob& job = block.job;
  Points<T> from = {shared_points<T>(), 1};
  each_point<T>(block, job.input, [&](int row, const T* memory, int i) {
    from.store(row * block.pitch + i, job.input.read(memory, i));
  });
  __syncthreads();

  const int size = kThreads / block.rows;
  const int mine = static_cast<int>(threadIdx.x) / size;
  // A thread with no row has no work, but comes to each barrier.
  const bool has_row = int64_t{blockIdx.x} * block.rows + mine < job.rows;
  const Team team = {has_row ? static_cast<int>(threadIdx.x) % size : INT32_MAX, size};
  from.first += mine * block.pitch;
  Points<T> to = {from.first + block.rows * block.pitch, 1};
  SAMEBITS_ROLLED for (int i = 0; i < job.step_count; ++i) {
    const FourierStep& step = job.steps[i];
    if (step.kind == Kind::kStages) {
      transform(job, {0, job.stage_count, 1, job.size}, 0, team, from, to);
    } else {
      team.each(step.results, [&](int k) { to.store(k, step_result(job, step, from, k)); });
      exchange(from, to);
    }
  }

  each_point<T>(block, job.out, [&](int row, T* memory, int i) {
    const Complex<T> point = from.load((row - mine) * block.pitch + job.out.source(i));
    job.out.write(memory, i, point, static_cast<T>(job.scale));
  });
}

// One launch on long rows, whose buffers in global memory have `size` + 1 points for each.
template <class T>
struct LongRows {
  __device__ __forceinline__ Points<T> row_of(Pack<T, 2>* buffer, int64_t row) const {
    return {buffer + row * (job.size + 1), 1};
  }

  FourierJob job;
  Pack<T, 2>* from;
  Pack<T, 2>* to;
  unsigned blocks;  // For each row.
  int step;         // Reading comes before the first, and writing after the last.
  Stages stages;
};

template <class T>
__global__ __launch_bounds__(kThreads) void run_step(const __grid_constant__ LongRows<T> all) {
  const FourierJob& job = all.job;
  const int64_t row = blockIdx.x / all.blocks;
  const auto i = static_cast<int>(blockIdx.x % all.blocks * kThreads + threadIdx.x);
  const Points<T> from = all.row_of(all.from, row);
  const Points<T> to = all.row_of(all.to, row);
  if (all.step < 0) {
    if (i < job.input.count) to.store(i, job.input.read(job.input.row<T>(row), i));
  } else if (all.step < job.step_count) {
    const FourierStep& step = job.steps[all.step];
    if (i < step.results) to.store(i, step_result(job, step, from, i));
  } else if (i < job.out.count) {
    job.out.write(job.out.row<T>(row), i, from.load(job.out.source(i)), static_cast<T>(job.scale));
  }
}

// A column is the points that meet in the stages. A block takes two sectors' worth of columns.
template <class T>
inline constexpr int kColumns = kSectorBytes / sizeof(T);

template <class T>
__global__ __launch_bounds__(kThreads, 1) void run_stages(const __grid_constant__ LongRows<T> all) {
  const Stages& stages = all.stages;
  const int64_t row = blockIdx.x / all.blocks;
  const auto thread = static_cast<int>(threadIdx.x);
  const int columns = all.job.size / stages.size;
  const int column = static_cast<int>(blockIdx.x % all.blocks) * kColumns<T> + thread % kColumns<T>;
  const int place = column % stages.done;
  const Team team = {column < columns ? thread / kColumns<T> : INT32_MAX, kThreads / kColumns<T>};
  const Points<T> input = {all.row_of(all.from, row).first + column, columns};
  const Points<T> out = {all.row_of(all.to, row).first + (column - place) * stages.size + place,
                         stages.done};
  Points<T> from = {shared_points<T>() + thread % kColumns<T>, kColumns<T>};
  Points<T> to = {from.first + stages.size * kColumns<T>, kColumns<T>};
  team.each(stages.size, [&](int i) { from.store(i, input.load(i)); });
  __syncthreads();
  transform(all.job, stages, place, team, from, to);
  team.each(stages.size, [&](int i) { out.store(i, from.load(i)); });
}

template <class T>
__global__ __launch_bounds__(kThreads) void fill_roots(const __grid_constant__ RootsJob job) {
  const int64_t at = global_thread();
  if (at >= job.parts[job.part_count - 1].end) return;
  int index = 0;
#pragma unroll 1
  while (job.parts[index].end <= at) ++index;
  const RootsJob::Part& part = job.parts[index];
  const auto root = RootsJob::entry<double>(static_cast<double>(part.exponent(at)), part.order);
  static_cast<T*>(job.table)[at] = static_cast<T>(root.real);
  static_cast<T*>(job.table)[job.pitch + at] = static_cast<T>(root.imag);
}

// False if a row does not fit.
template <class T>
bool launch_short_rows(const Context& context, const FourierJob& job) {
  const int pitch = (job.size + 1) | 1;  // Odd, so that the rows start in different banks.
  const int64_t row_bytes = 2 * int64_t{pitch} * sizeof(Complex<T>);
  // Enough rows to give each thread a butterfly, and to fill a sector if they lie side by side.
  const int64_t wanted = larger(4 * kThreads / job.size, job.out.are_columns() ? kColumns<T> : 1);
  int rows = 1;
  while (2 * rows <= smaller(wanted, kThreads) && 2 * rows * row_bytes <= kPlainSharedBytes)
    rows *= 2;
  const auto bytes = static_cast<size_t>(rows * row_bytes);
  const void* const kernel = reinterpret_cast<const void*>(run_short_rows<T>);
  if (bytes > kPlainSharedBytes && resident_blocks(kernel, bytes) == 0) return false;
  launch(context, run_short_rows<T>, {.blocks = ceil_div(job.rows, rows), .shared_bytes = bytes},
         ShortRows{job, rows, pitch});
  return true;
}

template <class T>
void launch_long_rows(Context& context, const FourierJob& job) {
  constexpr int kColumnBytes = kColumns<T> * sizeof(Complex<T>);
  Scratch scratch(context, current_device());
  const int64_t points = job.rows * (job.size + 1);
  LongRows<T> all = {job, scratch.take<Pack<T, 2>>(points), scratch.take<Pack<T, 2>>(points), 0, 0,
                     {}};
  const auto pass = [&](void (*kernel)(LongRows<T>), int64_t blocks, size_t bytes) {
    all.blocks = static_cast<unsigned>(blocks);
    launch(context, kernel, {.blocks = job.rows * blocks, .shared_bytes = bytes}, all);
    std::swap(all.from, all.to);
  };
  for (all.step = -1; all.step <= job.step_count; ++all.step) {
    if (all.step < 0 || all.step == job.step_count || job.steps[all.step].kind != Kind::kStages) {
      pass(run_step<T>, ceil_div(larger(job.size + 1, job.out.count), kThreads), 0);
      continue;
    }
    for (Stages& next = all.stages = {0, 0, 1, 1}; next.end < job.stage_count;) {
      next = {next.end, next.end, next.done * next.size, 1};
      while (next.end < job.stage_count &&
             next.size * job.radices[next.end] * kColumnBytes <= kBundleBytes) {
        next.size *= job.radices[next.end++];
      }
      pass(run_stages<T>, ceil_div(job.size / next.size, kColumns<T>),
           size_t{2} * next.size * kColumnBytes);
    }
  }
}

}  // namespace

void run(Context& context, const RootsJob& job) {
  visit_floating(job.dtype,
                 [&]<class T>(T) { launch(context, fill_roots<T>, threads_for(job.size()), job); });
}

void run(Context& context, const FourierJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    if (!launch_short_rows<T>(context, job)) launch_long_rows<T>(context, job);
  });
}

}  // namespace samebits::cuda
