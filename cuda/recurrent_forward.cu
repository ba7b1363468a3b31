// The input's product is taken for many steps at once. The steps themselves run in one persistent
// kernel if the state weights fit shared memory, and otherwise as a product and a gate kernel each.
#include <cooperative_groups.h>

#include "samebits/cuda/persistent.cuh"
#include "samebits/cuda/recurrent_steps.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

using numerics::canonical;

// A run of steps whose input products are ready.
template <class T>
struct Chunk {
  RecurrentForwardJob job;
  Range steps;  // Counted in the order of the pass.
  const T* zx;
  int64_t first_row;  // That of zx.
};

// Advances one unit of one row, and returns its h. state_term(gate) gives zh.
template <class Cell, class T, class StateTerm>
__device__ __forceinline__ T advance(const Chunk<T>& chunk, int64_t row, int64_t b, int64_t unit,
                                     const StateTerm& state_term) {
  const Recurrence& layer = chunk.job.layer;
  T zx[Cell::kTraits.gates];
  T zh[Cell::kTraits.gates];
  SAMEBITS_UNROLL for (int gate = 0; gate < Cell::kTraits.gates; ++gate) {
    zx[gate] = chunk.zx[(row - chunk.first_row) * layer.gate_width() + gate * layer.units + unit];
    zh[gate] = state_term(gate);
  }
  T* const stored_memory = static_cast<T*>(chunk.job.memory) + b * layer.units + unit;
  T memory = *stored_memory;
  T saved[Cell::kTraits.saved];
  const T h = Cell::forward(zx, zh, memory, saved);
  *stored_memory = canonical(memory);
  if (chunk.job.saved != nullptr) {
    T* const to = static_cast<T*>(chunk.job.saved) + row * layer.saved_width() + unit;
    SAMEBITS_UNROLL for (int i = 0; i < Cell::kTraits.saved; ++i) {
      to[i * layer.units] = canonical(saved[i]);
    }
  }
  return canonical(h);
}

template <class T>
__device__ __forceinline__ void publish(const RecurrentForwardJob& job, int64_t t, int64_t b,
                                        int64_t unit, T h) {
  static_cast<T*>(job.h)[b * job.layer.units + unit] = h;
  if (job.output.data != nullptr) job.output.at<T>(job.schedule, t, b)[unit] = h;
}

template <class T>
struct Persistent {
  Chunk<T> chunk;
  Residence sizes;
  T* copies_of_h;  // Two: blocks read one while others write the other.
};

template <class Cell, class T>
__global__ __launch_bounds__(kThreads,
                             2) void forward_persistent(const __grid_constant__ Persistent<T> p) {
  constexpr int kGates = Cell::kTraits.gates;
  const RecurrentForwardJob& job = p.chunk.job;
  const Schedule& schedule = job.schedule;
  const int64_t width = job.layer.units;
  const Range units = own_units(p.sizes, job.layer);
  const ResidentProduct<T> product(p.sizes, [&](int column, int k) {
    const int64_t unit = units.begin + column / kGates;
    const Matrix<const T> weights = job.layer.state_weights.template as<const T>();
    return unit < units.end ? *weights.at(column % kGates * width + unit, k) : T{0};
  });

  const auto copy = [&](int64_t n) { return p.copies_of_h + (n & 1) * schedule.batch * width; };
  for_each_tile(schedule, [&](Range sequences) {
    for_each_pair(sequences.size(), units.size(), [&](int i, int j) {
      const int64_t index = (sequences.begin + i) * width + units.begin + j;
      copy(0)[index] = copy(1)[index] = static_cast<const T*>(job.h)[index];
    });
  });

  for (int64_t n = p.chunk.steps.begin; n < p.chunk.steps.end; ++n) {
    cooperative_groups::this_grid().sync();
    const int64_t t = job.time_of(n);
    for_each_tile(schedule, [&](Range sequences) {
      const Range rows = schedule.rows_at(t, sequences);
      product.multiply(static_cast<int>(rows.size()), [&](int i, int k) {
        return copy(n)[schedule.sequence_of(t, rows.begin + i) * width + k];
      });
      for_each_pair(rows.size(), units.size(), [&](int i, int j) {
        const int64_t row = rows.begin + i;
        const int64_t b = schedule.sequence_of(t, row);
        const int64_t unit = units.begin + j;
        const T h = advance<Cell>(p.chunk, row, b, unit, [&](int gate) {
          const T* const bias = static_cast<const T*>(job.layer.state_bias);
          const T sum = product.result(i, j * kGates + gate);
          return bias != nullptr ? sum + bias[gate * width + unit] : sum;
        });
        if (job.saved != nullptr) {
          static_cast<T*>(
              job.saved)[row * job.layer.saved_width() + job.layer.saved_h_column() + unit] =
              copy(n)[b * width + unit];
        }
        copy(n + 1)[b * width + unit] = h;
        publish(job, t, b, unit, h);
      });
    });
  }
}

template <class T>
struct Step {
  Chunk<T> chunk;
  int64_t t;
  Range rows;
  const T* zh;
  Rows<T> unprojected;
};

template <class Cell, class T>
__global__ __launch_bounds__(kThreads) void forward_gates(const __grid_constant__ Step<T> step) {
  const RecurrentForwardJob& job = step.chunk.job;
  const int64_t i = global_thread() / job.layer.units;
  const int64_t unit = global_thread() - i * job.layer.units;
  if (i >= step.rows.size()) return;
  const int64_t b = job.schedule.sequence_of(step.t, step.rows.begin + i);
  const T h = advance<Cell>(step.chunk, step.rows.begin + i, b, unit, [&](int gate) {
    return step.zh[i * job.layer.gate_width() + gate * job.layer.units + unit];
  });
  if (job.layer.projects()) {
    step.unprojected.data[i * step.unprojected.stride + unit] = h;
  } else {
    publish(job, step.t, b, unit, h);
  }
}

template <class Cell, class T>
void run_stepwise(Context& context, const Chunk<T>& chunk) {
  const RecurrentForwardJob& job = chunk.job;
  const Recurrence& layer = job.layer;
  const Steps<T> steps(context, job);
  Scratch scratch(context, current_device());
  T* const zh = scratch.take<T>(job.schedule.batch * layer.gate_width());
  const int64_t widest = larger(layer.units, layer.width);
  T* const spare = scratch.take<T>(job.schedule.batch * widest);

  for (int64_t n = chunk.steps.begin; n < chunk.steps.end; ++n) {
    const int64_t t = job.time_of(n);
    const Range rows = steps.rows_at(t);
    // What backward needs goes straight to its place.
    const auto place = [&](int64_t column) -> Rows<T> {
      if (job.saved == nullptr) return {spare, widest};
      return {static_cast<T*>(job.saved) + rows.begin * layer.saved_width() + column,
              layer.saved_width()};
    };
    Rows<T> previous = {static_cast<T*>(job.h), layer.width};
    if (job.saved != nullptr || rows.size() < job.schedule.batch) {
      previous = place(layer.saved_h_column());
      steps.gather(steps.state(job.h), rows, layer.width, previous);
    }
    steps.multiply(rows.size(), layer.gate_width(), layer.width, {previous.data, previous.stride},
                   layer.state_weights.transposed(), layer.state_bias, zh);
    const Rows<T> unprojected = place(layer.saved_unprojected_column());
    launch(context, forward_gates<Cell, T>, threads_for(rows.size() * layer.units),
           Step<T>{chunk, t, rows, zh, unprojected});
    if (!layer.projects()) continue;

    // A projection is narrower than the gates, whose buffer is free again.
    const Rows<T> projected = {zh, layer.width};
    steps.multiply(rows.size(), layer.width, layer.units, {unprojected.data, unprojected.stride},
                   layer.projection.transposed(), nullptr, projected.data);
    steps.scatter(projected, rows, layer.width, steps.state(job.h));
    if (job.output.data != nullptr) steps.scatter(projected, rows, layer.width, job.output);
  }
}

template <class Cell, class T>
void forward(Context& context, const RecurrentForwardJob& job) {
  const Recurrence& layer = job.layer;
  const Schedule& schedule = job.host_schedule;
  const Steps<T> steps(context, job);
  const auto plan =
      plan_persistent<T>(forward_persistent<Cell, T>, job, Cell::kTraits.gates, layer.width);

  // Chunks bound the scratch memory, whatever the length.
  constexpr int64_t kChunkRows = 4096;
  const int64_t chunk_steps = ceil_div(kChunkRows, schedule.batch);
  const int64_t most_rows = smaller(schedule.rows, chunk_steps * schedule.batch);
  const bool in_order = job.input.is_in_row_order(schedule) || layer.features == 0;
  Scratch scratch(context, current_device());
  T* const zx = scratch.take<T>(most_rows * layer.gate_width());
  T* const gathered = in_order ? nullptr : scratch.take<T>(most_rows * layer.features);
  T* const copies_of_h = plan ? scratch.take<T>(2 * schedule.batch * layer.width) : nullptr;

  for (int64_t n = 0; n < schedule.steps; n += chunk_steps) {
    const Range range = {n, smaller(schedule.steps, n + chunk_steps)};
    const int64_t earliest = smaller(job.time_of(range.begin), job.time_of(range.end - 1));
    const Range rows = {schedule.first_row(earliest), schedule.first_row(earliest + range.size())};
    Matrix<const void> input = {gathered, layer.features};
    if (in_order) {
      input = {static_cast<const T*>(job.input.data) + rows.begin * job.input.batch_stride,
               job.input.batch_stride, job.input.feature_stride};
    } else {
      steps.gather(job.input, rows, layer.features, {gathered, layer.features});
    }
    steps.multiply(rows.size(), layer.gate_width(), layer.features, input,
                   layer.input_weights.transposed(), layer.input_bias, zx);

    const Chunk<T> chunk = {job, range, zx, rows.begin};
    if (plan) {
      launch(context, forward_persistent<Cell, T>, plan->launch,
             Persistent<T>{chunk, plan->residence, copies_of_h});
    } else {
      run_stepwise<Cell>(context, chunk);
    }
  }
}

}  // namespace

void run(Context& context, const RecurrentForwardJob& job) {
  visit_floating(job.layer.dtype, [&]<class T>(T) {
    numerics::Cells::visit(job.layer.cell,
                           [&]<class Cell>(Cell) { forward<Cell, T>(context, job); });
  });
}

}  // namespace samebits::cuda
