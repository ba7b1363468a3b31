#include "samebits/ops/internal/indices.h"

#include <algorithm>

namespace samebits {

std::span<int64_t> read_indices(Call& call, const char* argument, const TensorView& view,
                                int64_t limit, std::optional<int64_t> ignored) {
  SAMEBITS_CHECK_AS(kType, view.dtype == DType::kInt64 || view.dtype == DType::kInt32, call.name(),
                    ": ", argument, " must be int64 or int32, got ", view.dtype);
  const TensorView dense = call.contiguous(call.operand(argument, view));
  const int64_t count = dense.numel();
  const std::span values(call.host_integers(count), count);
  if (count == 0) return values;
  const bool narrow = dense.dtype == DType::kInt32;
  void* const copy = narrow ? call.host_integers(count) : values.data();
  call.run(TransferJob{dense.data, copy, static_cast<size_t>(count * size_of(dense.dtype)),
                       /*to_host=*/true});
  if (narrow) std::copy_n(static_cast<const int32_t*>(copy), count, values.begin());

  for (int64_t& value : values) {
    if (value == ignored) {
      value = -1;
      continue;
    }
    SAMEBITS_CHECK_AS(kIndex, 0 <= value && value < limit, call.name(), ": ", argument,
                      " must lie in [0, ", limit, "), got ", value, " at position ",
                      &value - values.data());
  }
  return values;
}

}  // namespace samebits
