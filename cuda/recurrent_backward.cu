// As in the forward pass, the steps run in one persistent kernel where they can.
#include <cooperative_groups.h>

#include "samebits/cuda/persistent.cuh"
#include "samebits/cuda/recurrent_steps.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

template <class T>
struct Addition {
  const T* terms;
  T* sums;
  int64_t count;
};

template <class T>
__global__ __launch_bounds__(kThreads) void add_onto(const __grid_constant__ Addition<T> job) {
  const int64_t i = global_thread();
  if (i < job.count) job.sums[i] = numerics::canonical(job.terms[i] + job.sums[i]);
}

// Takes one unit of one row back through the cell.
template <class Cell, class T>
__device__ __forceinline__ void retreat(const RecurrentBackwardJob& job, int64_t row, int64_t b,
                                        int64_t unit, T d_output, T d_next) {
  const Recurrence& layer = job.layer;
  T saved[Cell::kTraits.saved];
  SAMEBITS_UNROLL for (int i = 0; i < Cell::kTraits.saved; ++i) {
    saved[i] = static_cast<const T*>(job.saved)[row * layer.saved_width() + i * layer.units + unit];
  }
  T* const stored_d_memory = static_cast<T*>(job.d_memory) + b * layer.units + unit;
  T d_memory = *stored_d_memory;
  T d_zx[Cell::kTraits.gates];
  T d_zh[Cell::kTraits.gates];
  Cell::backward(saved, d_output, d_next, d_memory, d_zx, d_zh);
  *stored_d_memory = numerics::canonical(d_memory);
  constexpr bool kSplit = Cell::kTraits.split_gradient;
  SAMEBITS_UNROLL for (int gate = 0; gate < Cell::kTraits.gates; ++gate) {
    const int64_t index = row * layer.gate_width() + gate * layer.units + unit;
    static_cast<T*>(job.d_zh)[index] = kSplit ? d_zh[gate] : d_zx[gate];
  }
  if constexpr (kSplit) {
    static_cast<T*>(job.d_last_zx)[row * layer.units + unit] = d_zx[Cell::kTraits.gates - 1];
  }
}

// The same for a layer with no projection, whose gradients come from the job.
template <class Cell, class T>
__device__ __forceinline__ void retreat(const RecurrentBackwardJob& job, int64_t t, int64_t row,
                                        int64_t unit) {
  const int64_t b = job.schedule.sequence_of(t, row);
  const Sequence& d_output = job.d_output;
  retreat<Cell>(job, row, b, unit,
                d_output.data != nullptr
                    ? d_output.at<T>(job.schedule, t, b)[unit * d_output.feature_stride]
                    : T{0},
                static_cast<const T*>(job.d_h)[b * job.layer.units + unit]);
}

struct Persistent {
  RecurrentBackwardJob job;
  Residence sizes;
};

// A block's product gives the gradient of its own units of h, which its next gates then need.
template <class Cell, class T>
__global__ __launch_bounds__(kThreads,
                             2) void backward_persistent(const __grid_constant__ Persistent p) {
  const RecurrentBackwardJob& job = p.job;
  const Schedule& schedule = job.schedule;
  const Range units = own_units(p.sizes, job.layer);
  const ResidentProduct<T> product(p.sizes, [&](int column, int k) {
    const Matrix<const T> weights = job.layer.state_weights.as<const T>();
    return column < units.size() ? *weights.at(k, units.begin + column) : T{0};
  });

  for (int64_t n = 0; n < schedule.steps; ++n) {
    const int64_t t = job.time_of(n);
    for_each_tile(schedule, [&](Range sequences) {
      const Range rows = schedule.rows_at(t, sequences);
      for_each_pair(rows.size(), units.size(), [&](int i, int j) {
        retreat<Cell, T>(job, t, rows.begin + i, units.begin + j);
      });
    });
    cooperative_groups::this_grid().sync();
    for_each_tile(schedule, [&](Range sequences) {
      const Range rows = schedule.rows_at(t, sequences);
      product.multiply(static_cast<int>(rows.size()), [&](int i, int k) {
        return static_cast<const T*>(job.d_zh)[(rows.begin + i) * job.layer.gate_width() + k];
      });
      for_each_pair(rows.size(), units.size(), [&](int i, int j) {
        const int64_t b = schedule.sequence_of(t, rows.begin + i);
        static_cast<T*>(job.d_h)[b * job.layer.units + units.begin + j] =
            numerics::canonical(product.result(i, j));
      });
    });
    __syncthreads();
  }
}

template <class T>
struct Step {
  RecurrentBackwardJob job;
  int64_t t;
  Range rows;
  const T* d_unprojected;
};

template <class Cell, class T>
__global__ __launch_bounds__(kThreads) void backward_gates(const __grid_constant__ Step<T> step) {
  const RecurrentBackwardJob& job = step.job;
  const int64_t i = global_thread() / job.layer.units;
  const int64_t unit = global_thread() - i * job.layer.units;
  if (i >= step.rows.size()) return;
  const int64_t row = step.rows.begin + i;
  if (job.layer.projects()) {
    retreat<Cell>(job, row, job.schedule.sequence_of(step.t, row), unit, T{0},
                  step.d_unprojected[global_thread()]);
  } else {
    retreat<Cell, T>(job, step.t, row, unit);
  }
}

template <class Cell, class T>
void run_stepwise(Context& context, const RecurrentBackwardJob& job) {
  const Recurrence& layer = job.layer;
  const Steps<T> steps(context, job);
  Scratch scratch(context, current_device());
  T* const spare = scratch.take<T>(job.schedule.batch * larger(layer.units, layer.width));

  for (int64_t n = 0; n < job.schedule.steps; ++n) {
    const int64_t t = job.time_of(n);
    const Range rows = steps.rows_at(t);
    if (layer.projects()) {
      T* const d_projected = static_cast<T*>(job.d_projected) + rows.begin * layer.width;
      steps.gather(steps.state(job.d_h), rows, layer.width, {d_projected, layer.width});
      if (job.d_output.data != nullptr) {
        steps.gather(job.d_output, rows, layer.width, {spare, layer.width});
        const int64_t count = rows.size() * layer.width;
        launch(context, add_onto<T>, threads_for(count), Addition<T>{spare, d_projected, count});
      }
      steps.multiply(rows.size(), layer.units, layer.width, {d_projected, layer.width},
                     layer.projection, nullptr, spare);
    }
    launch(context, backward_gates<Cell, T>, threads_for(rows.size() * layer.units),
           Step<T>{job, t, rows, spare});

    const bool all = rows.size() == job.schedule.batch;
    const T* const d_zh = static_cast<const T*>(job.d_zh) + rows.begin * layer.gate_width();
    steps.multiply(rows.size(), layer.width, layer.gate_width(), {d_zh, layer.gate_width()},
                   layer.state_weights, nullptr, all ? static_cast<T*>(job.d_h) : spare);
    if (!all) steps.scatter({spare, layer.width}, rows, layer.width, steps.state(job.d_h));
  }
}

template <class Cell, class T>
void backward(Context& context, const RecurrentBackwardJob& job) {
  const auto plan =
      plan_persistent<T>(backward_persistent<Cell, T>, job, 1, job.layer.gate_width());
  if (!plan) return run_stepwise<Cell, T>(context, job);
  launch(context, backward_persistent<Cell, T>, plan->launch, Persistent{job, plan->residence});
}

}  // namespace

void run(Context& context, const RecurrentBackwardJob& job) {
  visit_floating(job.layer.dtype, [&]<class T>(T) {
    numerics::Cells::visit(job.layer.cell,
                           [&]<class Cell>(Cell) { backward<Cell, T>(context, job); });
  });
}

}  // namespace samebits::cuda
