#include "samebits/cpu/partition.h"

#include <limits>
#include <numeric>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

Grid partition_product(int tasks, int64_t m, int64_t n, int64_t unit) {
  // For each step of k, a part does rows * columns multiply-adds. Fetching and packing an element
  // of b costs as much as this many of them, and fetching one of a about half that.
  constexpr int64_t kFetch = 8;
  Grid best;
  int64_t least = std::numeric_limits<int64_t>::max();
  for (int rows = 1; rows <= smaller(tasks, m); ++rows) {
    const auto columns = static_cast<int>(smaller(tasks / rows, ceil_div(n, unit)));
    const int64_t height = ceil_div(m, rows);
    const int64_t width = piece(n, columns, 0, unit).size();
    const int64_t cost = height * width + kFetch * width + kFetch / 2 * height;
    if (cost < least) {
      least = cost;
      best = {rows, columns};
    }
  }
  return best;
}

int count_cuts(int tasks, int64_t batch) {
  return batch >= int64_t{8} * tasks ? 1
                                     : static_cast<int>(tasks / std::gcd<int64_t>(tasks, batch));
}

Grid partition_recurrence(int threads, const RecurrentWork& work) {
  // A lone row cannot reuse a weight, so it takes as long as this many rows of a full tile.
  constexpr int64_t kLeastRows = 3;
  const auto rows = static_cast<double>(larger(work.batch, kLeastRows));
  const double step = rows * static_cast<double>(work.step_weights + work.other_weights);
  const int tasks = count_tasks(threads, step * static_cast<double>(work.steps), kProductGrain);

  // One step of a modest batch is mostly fetching weights, which only a cut by units shares out.
  const int64_t rows_worth_a_part = work.steps == 1 ? 8 * kTileRows : kTileRows;
  if (work.batch >= tasks * rows_worth_a_part) return {tasks, 1};

  // A meeting after every step costs more than a handover, as the parts also trade their h.
  const int each_step = count_tasks(threads, step, 2 * kProductGrain);
  const auto columns = static_cast<int>(smaller(each_step, work.unit_blocks));
  const Grid by_units = {static_cast<int>(smaller(each_step / columns, work.batch)), columns};
  const Grid by_rows = {static_cast<int>(smaller(tasks, work.batch)), 1};
  // Weights that fit one core's cache gain nothing from being cut up.
  constexpr int64_t kCachedWeights = 1 << 16;
  const bool cached = work.steps > 1 && work.step_weights <= kCachedWeights;
  return by_rows.parts() + (cached ? 1 : 0) > by_units.parts() ? by_rows : by_units;
}

}  // namespace samebits::cpu
