// What a product does to each float32 sum before it leaves the cache, in place of a pass of its
// own.
#pragma once

#include <cstdint>

namespace samebits {

// In this order, with the bits of the elementwise formulas. Each part may be absent.
struct Ending {
  // For each column: fma(sum - centre, slope, offset), as batch norm has it.
  const float* centre = nullptr;
  const float* slope = nullptr;
  const float* offset = nullptr;
  // Laid out as the result is, which starts at `result`.
  const float* addend = nullptr;
  const float* result = nullptr;
  bool rectifies = false;  // maximum(sum, 0)
};

}  // namespace samebits
