// Indices, checked on the host so that a bad one is the same error on every device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "samebits/ops/internal/call.h"

namespace samebits {

// A row-major host copy of an int32 or int64 argument, which waits for the stream if that is on a
// GPU. Those equal to `ignored` become -1. Throws unless all others lie in [0, limit).
std::span<int64_t> read_indices(Call& call, const char* argument, const TensorView& view,
                                int64_t limit, std::optional<int64_t> ignored = {});

// An int32 or int64 argument as int64 on the host, to be read only: in place if it is that already.
// Throws unless all lie in [0, size). If they wrap, those in [-size, 0) count from the end.
TensorView checked_index(Call& call, const TensorView& view, int64_t size, bool wraps);

}  // namespace samebits
