// Batch norm's formulas, for a channel that is scaled by a power of two and then centred.
#pragma once

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// Exactly x - centre if the unit is 1.
template <class V>
SAMEBITS_INLINE V centred(V x, V unit, V centre) {
  return fma(x, unit, -centre);
}

// The result is the line alone. The input's gradient is (grad + line) * factor.
template <class V>
SAMEBITS_INLINE V line(V x, V unit, V centre, V slope, V offset) {
  return fma(centred(x, unit, centre), slope, offset);
}

}  // namespace samebits::numerics
