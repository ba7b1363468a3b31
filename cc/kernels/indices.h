// Checking indices, and making them plain int64 places.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/numerics/lane.h"

namespace samebits {

struct IndexRule {
  SAMEBITS_INLINE bool is_ignored(int64_t index) const { return ignores && index == ignored; }
  SAMEBITS_INLINE bool allows(int64_t index) const {
    return is_ignored(index) || (lowest <= index && index < limit);
  }
  // It is -1 for the ignored one, and a negative one counts from the end.
  SAMEBITS_INLINE int64_t place_of(int64_t index) const {
    return is_ignored(index) ? -1 : index + (limit & index >> 63);
  }

  int64_t lowest = 0;
  int64_t limit = 0;
  bool ignores = false;
  int64_t ignored = 0;
};

// Writes the places of count > 0 dense indices, and tells the host whether the rule allows them
// all. A GPU waits for its stream to do that. While a graph is captured it cannot, so it says that
// they are, and a replay that meets another traps.
struct IndexJob {
  SAMEBITS_INLINE bool resolve(int64_t i) const {
    const int64_t index = dtype == DType::kInt32 ? static_cast<const int32_t*>(indices)[i]
                                                 : static_cast<const int64_t*>(indices)[i];
    places[i] = rule.place_of(index);
    return rule.allows(index);
  }

  IndexRule rule;
  DType dtype = DType::kInt64;
  int64_t count = 0;
  const void* indices = nullptr;
  int64_t* places = nullptr;
  bool* are_allowed = nullptr;
};
SAMEBITS_DECLARE_JOB(IndexJob);

}  // namespace samebits
