// Spreading work over the context's threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/kernels/float_mode.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// How many tasks `work` is worth, if each should get at least `grain`.
inline int count_tasks(int threads, double work, double grain) {
  return static_cast<int>(std::clamp(work / grain, 1.0, static_cast<double>(threads)));
}

// Calls function(0) to function(tasks - 1), which must not throw or wait for each other.
template <class Function>
void parallel(const Context& context, int tasks, const Function& function) {
  if (tasks == 1) return function(0);
  const auto in_ieee_mode = [&](int task) {
    const FloatMode mode;
    function(task);
  };
  context.executor()->run(tasks, Task(in_ieee_mode));
}

// Calls function(Range) on pieces of [0, count) that hold at least about `grain` elements. Pieces
// start at multiples of 64, so that two threads seldom write one cache line.
template <class Function>
void parallel_ranges(const Context& context, int64_t count, int64_t grain,
                     const Function& function) {
  const int tasks = count < 2 * grain ? 1
                                      : count_tasks(context.threads(), static_cast<double>(count),
                                                    static_cast<double>(grain));
  parallel(context, tasks, [&](int task) { function(piece(count, tasks, task, 64)); });
}

// The same for items of `size` elements each, in pieces that start at multiples of `unit` items.
template <class Function>
void parallel_items(const Context& context, int64_t count, int64_t size, int64_t grain,
                    int64_t unit, const Function& function) {
  const auto most = static_cast<int>(smaller(context.threads(), ceil_div(count, unit)));
  const int tasks = count_tasks(most, static_cast<double>(count) * static_cast<double>(size),
                                static_cast<double>(grain));
  parallel(context, tasks, [&](int task) { function(piece(count, tasks, task, unit)); });
}

}  // namespace samebits::cpu
