#include "samebits/kernels/scatter.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace samebits {

void ScatterAxes::push(const ScatterAxis& axis) {
  if (axis.size == 1) return;
  count *= axis.size;
  ScatterAxis& last = axes[larger(rank - 1, 0)];
  if (rank > 0 && axis.index == last.size * last.index && axis.source == last.size * last.source &&
      axis.out == last.size * last.out) {
    last.size *= axis.size;
  } else {
    axes[rank++] = axis;
  }
}

ScatterJob::ScatterJob(const ScatterRule& rule, const TensorView& indices, const TensorView& from,
                       const TensorView& to, int dim, int span)
    : rule(rule),
      index(static_cast<const int64_t*>(indices.data)),
      source(from.data),
      out(to.data),
      terms{{indices.stride(dim), from.stride(dim)}, from.size(dim)} {
  const Dims sizes(std::span(to.shape.begin() + dim, span));
  slots = Layout(sizes, Dims(std::span(to.strides.begin() + dim, span)));
  slot_count = numel(sizes);

  ScatterAxis found[kMaxRank];  // In the order in which `out` lies in memory.
  int rank = 0;
  for (int i = 0; i < from.rank(); ++i) {
    if (i == dim) continue;
    found[rank] = {{indices.stride(i), from.stride(i), to.stride(i < dim ? i : i + span - 1)},
                   from.size(i)};
    for (int j = rank++; j > 0 && std::abs(found[j].out) < std::abs(found[j - 1].out); --j) {
      std::swap(found[j], found[j - 1]);
    }
  }
  ScatterAxes lines;
  for (int i = 0; i < rank; ++i) lines.push(found[i]);

  // Lines go side by side if they are nearer to each other than the slots of one are, or too short
  // to repay starting on each.
  constexpr int64_t kShort = 16;
  const bool abreast = lines.rank > 0 && (slot_count == 1 || terms.size < kShort ||
                                          std::abs(lines.axes[0].out) < std::abs(slots.strides[0]));
  inner = abreast ? lines.axes[0] : ScatterAxis{{0, 1, 1}};
  for (int i = abreast ? 1 : 0; i < lines.rank; ++i) outer.push(lines.axes[i]);
}

ScatterPlan::ScatterPlan(const ScatterJob& job, ScatterAxes& lines)
    : rule(job.rule), source(job.source), out(job.out) {
  job.inner.index == 0 ? void(inner = job.inner) : lines.push(job.inner);
  for (int i = 0; i < job.outer.rank; ++i) {
    (job.outer.axes[i].index == 0 ? outer : lines).push(job.outer.axes[i]);
  }
}

ScatterPlan ScatterPlan::on_cpu(Scratch& scratch, const ScatterJob& job) {
  ScatterAxes lines;
  ScatterPlan plan(job, lines);
  int64_t& runs = plan.runs;
  const int64_t size = job.terms.size;
  const int64_t most = lines.count * (job.fills ? job.slot_count : smaller(size, job.slot_count));
  const bool counts = job.fills || job.slot_count <= 8 * size;  // Or else it compares.
  const auto integers = [&](int64_t count) {
    return static_cast<int64_t*>(scratch.take(Device::cpu(), count, sizeof(int64_t)));
  };
  int64_t* const firsts = integers(most + 1);
  int64_t* const targets = integers(most);
  int64_t* const sorted = integers(lines.count * size);
  int64_t* const next = counts ? integers(job.slot_count) : nullptr;

  int64_t done = 0;
  for (int64_t line = 0; line < lines.count; ++line) {
    const ScatterSteps at = lines.locate(line);
    const auto slot_of = [&](int64_t i) { return job.index[at.index + i * job.terms.index]; };
    const auto start_run = [&](int64_t slot) {
      firsts[runs] = done;
      targets[runs++] = at.out + job.slots.offset(slot);
    };
    if (counts) {
      std::fill_n(next, job.slot_count, 0);
      for (int64_t i = 0; i < size; ++i) {
        if (slot_of(i) >= 0) ++next[slot_of(i)];
      }
      for (int64_t slot = 0; slot < job.slot_count; ++slot) {
        if (next[slot] > 0 || job.fills) start_run(slot);
        done += std::exchange(next[slot], done);
      }
      for (int64_t i = 0; i < size; ++i) {
        if (slot_of(i) >= 0) sorted[next[slot_of(i)]++] = at.source + i * job.terms.source;
      }
    } else {
      std::iota(sorted + done, sorted + done + size, 0);
      std::sort(sorted + done, sorted + done + size, [&](int64_t a, int64_t b) {
        return std::pair(slot_of(a), a) < std::pair(slot_of(b), b);
      });
      for (int64_t i = 0, previous = -1; i < size; ++i, ++done) {
        const int64_t slot = slot_of(sorted[done]);
        if (slot != std::exchange(previous, slot)) start_run(slot);
        sorted[done] = at.source + sorted[done] * job.terms.source;
      }
    }
  }
  firsts[runs] = done;
  plan.starts = firsts;
  plan.order = sorted;
  plan.places = targets;
  return plan;
}

}  // namespace samebits
