// Each line's terms are sorted by slot. Every term then starts a run, which is empty unless it is
// the first of its slot, and each run has a thread.
#include "samebits/cuda/warp.cuh"
#include "samebits/kernels/scatter.h"
#include "samebits/kernels/select.h"

namespace samebits::cuda {
namespace {

// The place of a run that writes nothing.
constexpr int64_t kNowhere = INT64_MIN;

struct Sorted {
  ScatterAxes lines;
  ScatterAxis terms;
  Layout slots;
  const int64_t* keys;  // The slots of each line's terms, in rising order.
  int64_t* order;       // Those terms' numbers, which become their offsets.
  int64_t* starts;
  int64_t* places;
};

__global__ __launch_bounds__(kThreads) void find_runs(const __grid_constant__ Sorted p) {
  const int64_t term = global_thread();
  const int64_t count = p.lines.count * p.terms.size;
  if (term >= count) return;
  if (term == 0) p.starts[count] = count;
  const int64_t line = term / p.terms.size;
  const ScatterSteps at = p.lines.locate(line);
  const int64_t key = p.keys[term];
  const bool is_first = term == line * p.terms.size || p.keys[term - 1] != key;
  int64_t start = term;
  for (int64_t end = is_first ? term : (line + 1) * p.terms.size; start < end;) {
    const int64_t middle = (start + end) / 2;
    p.keys[middle] == key ? start = middle + 1 : end = middle;
  }
  p.starts[term] = start;
  p.places[term] = is_first && key >= 0 ? at.out + p.slots.offset(key) : kNowhere;
  p.order[term] = at.source + p.order[term] * p.terms.source;
}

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
  if (plan.places[work.run] == kNowhere) return;
  plan.add(work.run, static_cast<const T*>(plan.source) + work.source,
           static_cast<T*>(plan.out) + work.out, Element<T>{0});
}

__global__ __launch_bounds__(kThreads) void join_runs(const __grid_constant__ ScatterPlan plan) {
  if (global_thread() >= count_slots(plan)) return;
  const Work work = work_of(plan, global_thread());
  if (plan.places[work.run] == kNowhere) return;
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

}  // namespace

void run(Context& context, const ScatterJob& job) {
  Scratch scratch(context, current_device());
  ScatterAxes lines;
  ScatterPlan plan(job, lines);
  if (job.fills) {
    const int64_t slots = plan.outer.count * lines.count * job.slot_count * plan.inner.size;
    run(context, ZeroJob{job.out, static_cast<size_t>(slots * job.rule.bytes)});
  }
  plan.runs = lines.count * job.terms.size;
  if (plan.runs == 0) return;

  auto* const keys = scratch.take<int64_t>(4 * plan.runs + 1);
  const Sorted sorted = {lines,
                         job.terms,
                         job.slots,
                         keys,
                         keys + plan.runs,
                         keys + 3 * plan.runs,
                         keys + 2 * plan.runs};
  SelectJob sort;
  sort.ranking = Ranking(DType::kInt64, /*largest=*/false, /*nan_highest=*/false);
  sort.rows = lines.count;
  sort.size = sort.k = job.terms.size;
  sort.input = job.index;
  for (int i = 0; i < lines.rank; ++i)
    sort.across.add_outer(lines.axes[i].size, lines.axes[i].index);
  sort.along.add_outer(job.terms.size, job.terms.index);
  sort.values = keys;
  sort.indices = sorted.order;
  run(context, sort);
  launch(context, find_runs, threads_for(plan.runs), sorted);

  plan.starts = sorted.starts;
  plan.order = sorted.order;
  plan.places = sorted.places;
  const auto add = job.rule.dtype == DType::kFloat32 ? add_runs<float> : add_runs<double>;
  launch(context, job.rule.rounds() ? add : join_runs, threads_for(count_slots(plan)), plan);
}

}  // namespace samebits::cuda
