// The host sorts the terms by slot, and each slot then has a thread.
#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/scatter.h"

namespace samebits::cuda {
namespace {

struct Work {
  int64_t run;
  int64_t source;  // Where the line starts.
  int64_t out;
};

__host__ __device__ __forceinline__ int64_t count_slots(const ScatterPlan& plan) {
  return plan.outer.count * plan.runs * plan.inner.size;
}

// Neighbouring threads take neighbouring slots.
__device__ __forceinline__ Work work_of(const ScatterPlan& plan, int64_t thread) {
  const int64_t line = thread % plan.inner.size;
  const int64_t row = thread / plan.inner.size;
  const ScatterSteps at = plan.outer.locate(row / plan.runs);
  return {row % plan.runs, at.source + line * plan.inner.source, at.out + line * plan.inner.out};
}

template <class T>
__global__ __launch_bounds__(kThreads) void add_runs(const __grid_constant__ ScatterPlan plan) {
  if (global_thread() >= count_slots(plan)) return;
  const Work work = work_of(plan, global_thread());
  plan.add(work.run, static_cast<const T*>(plan.source) + work.source,
           static_cast<T*>(plan.out) + work.out, Element<T>{0});
}

__global__ __launch_bounds__(kThreads) void join_runs(const __grid_constant__ ScatterPlan plan) {
  if (global_thread() >= count_slots(plan)) return;
  const Work work = work_of(plan, global_thread());
  const int64_t end = plan.starts[work.run + 1];
  const int64_t first = plan.rule.reduce == ScatterRule::kLast ? end - 1 : plan.starts[work.run];
  plan.rule.visit_join([&]<class T>(T, auto join) {
    const T* const line = static_cast<const T*>(plan.source) + work.source;
    T* const slot = static_cast<T*>(plan.out) + work.out + plan.places[work.run];
    T value = plan.rule.include_self ? *slot : line[plan.order[first]];
    SAMEBITS_ROLLED for (int64_t i = first; i < end; ++i) value = join(value, line[plan.order[i]]);
    *slot = value;
  });
}

void drop_empty_runs(Scratch& scratch, ScatterPlan& plan) {
  auto* const starts =
      static_cast<int64_t*>(scratch.take(Device::cpu(), 2 * plan.runs + 1, sizeof(int64_t)));
  int64_t* const places = starts + plan.runs + 1;
  int64_t kept = 0;
  starts[0] = 0;
  for (int64_t run = 0; run < plan.runs; ++run) {
    if (plan.starts[run] == plan.starts[run + 1]) continue;
    places[kept] = plan.places[run];
    starts[++kept] = plan.starts[run + 1];
  }
  plan.runs = kept;
  plan.starts = starts;
  plan.places = places;
}

}  // namespace

void run(Context& context, const ScatterJob& job) {
  Scratch scratch(context, current_device());
  ScatterPlan plan(scratch, job);
  if (job.fills) {  // Most slots have no term, and need no thread.
    run(context, ZeroJob{job.out, static_cast<size_t>(count_slots(plan) * job.rule.bytes)});
    drop_empty_runs(scratch, plan);
    if (plan.runs == 0) return;
  }
  const auto upload = [&](const int64_t*& values, int64_t count) {
    auto* const copy = scratch.take<int64_t>(count);
    run(context, TransferJob{values, copy, count * sizeof(int64_t), false});
    values = copy;
  };
  upload(plan.order, plan.starts[plan.runs]);
  upload(plan.starts, plan.runs + 1);
  upload(plan.places, plan.runs);
  const auto add = job.rule.dtype == DType::kFloat32 ? add_runs<float> : add_runs<double>;
  launch(context, job.rule.rounds() ? add : join_runs, threads_for(count_slots(plan)), plan);
}

}  // namespace samebits::cuda
