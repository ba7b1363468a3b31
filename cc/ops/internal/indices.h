// Indices, checked so that a bad one is the same error on every device. On a GPU, that waits for
// the stream.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "samebits/ops/internal/call.h"

namespace samebits {

// A row-major copy of an int32 or int64 argument, on its device. Those equal to `ignored` become
// -1. Throws unless all others lie in [0, limit).
TensorView resolve_indices(Call& call, const char* argument, const TensorView& view, int64_t limit,
                           std::optional<int64_t> ignored = {});

// An int32 or int64 argument as dense int64 on its device, to be read only: in place if it can be.
// Throws unless all lie in [0, size). If they wrap, those in [-size, 0) count from the end.
TensorView checked_index(Call& call, const TensorView& view, int64_t size, bool wraps);

// Dense int32 or int64 elements of the call's device, where the host can read them.
std::span<const int64_t> on_host(Call& call, const TensorView& dense);

}  // namespace samebits
