// How a product is shared out. A block takes a tile of the result and a span of k: all of it, one
// group or one leaf. The sums of several spans pass through scratch memory to a second kernel.
#pragma once

#include <cstdint>

#include "samebits/cuda/launch.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cuda {

inline constexpr int64_t kMostSpans = 65535;
inline constexpr int64_t kMostSums = int64_t{1} << 24;  // That wait in scratch memory.

struct Split {
  int64_t span;
  double cost;  // The busiest multiprocessor's time, in multiply-adds.
};

// The cheapest span, for `tiles` whose every step along k costs `step`.
inline Split split(int64_t tiles, double step, int64_t k, int64_t outputs) {
  constexpr double kStartAndEnd = 32;  // Of a block, in steps.
  constexpr double kSum = 80;          // To write one and read it again.
  constexpr double kLaunch = 4e5;
  const int processors = multiprocessors();
  const auto cost = [&](int64_t span, int64_t spans) {
    return static_cast<double>(ceil_div(tiles * spans, processors)) * step *
           (static_cast<double>(span) + kStartAndEnd);
  };
  Split best = {k, cost(k, 1)};
  for (const int64_t span : {numerics::kGroup, numerics::kLeaf}) {
    const int64_t spans = ceil_div(k, span);
    if (spans < 2 || spans > smaller(kMostSpans, kMostSums / outputs)) continue;
    const double total =
        cost(span, spans) + kLaunch + kSum * static_cast<double>(spans * outputs) / processors;
    if (total < best.cost) best = {span, total};
  }
  return best;
}

// The cost of a tile's step. A thread of a smaller tile reads more operands for each multiply-add.
constexpr double step_of(int rows, int columns) { return rows * columns + 48.0 * (rows + columns); }

}  // namespace samebits::cuda
