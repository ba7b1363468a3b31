#include "samebits/ops/internal/indices.h"

#include <algorithm>

namespace samebits {
namespace {

TensorView dense_indices(Call& call, const char* argument, const TensorView& view) {
  SAMEBITS_CHECK_AS(kType, view.dtype == DType::kInt64 || view.dtype == DType::kInt32, call.name(),
                    ": ", argument, " must be int64 or int32, got ", view.dtype);
  return call.contiguous(call.operand(argument, view));
}

std::span<int64_t> copy_to_host(Call& call, const TensorView& dense) {
  const int64_t count = dense.numel();
  const std::span values(call.host_integers(count), count);
  if (count == 0) return values;
  const bool narrow = dense.dtype == DType::kInt32;
  void* const copy = narrow ? call.host_integers(count) : values.data();
  call.run(TransferJob{dense.data, copy, static_cast<size_t>(count * size_of(dense.dtype)),
                       /*to_host=*/true});
  if (narrow) std::copy_n(static_cast<const int32_t*>(copy), count, values.begin());
  return values;
}

// With no branch and no comparison, so that every instruction set takes several at a time.
bool all_below(std::span<const int64_t> values, int64_t size) {
  uint64_t signs = 0;
  for (const uint64_t value : values) signs |= value | (size - 1 - value);
  return signs >> 63 == 0;
}

}  // namespace

std::span<int64_t> read_indices(Call& call, const char* argument, const TensorView& view,
                                int64_t limit, std::optional<int64_t> ignored) {
  const std::span<int64_t> values = copy_to_host(call, dense_indices(call, argument, view));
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

TensorView checked_index(Call& call, const TensorView& view, int64_t size, bool wraps) {
  const TensorView dense = dense_indices(call, "an index", view);
  std::span<int64_t> values;
  if (!dense.device.is_cuda() && dense.dtype == DType::kInt64) {
    values = {dense.data_as<int64_t>(), static_cast<size_t>(dense.numel())};
    if (all_below(values, size)) return dense;
  }
  // What has been copied to be dense is ours to change.
  if (values.empty() || dense.data == view.data) values = copy_to_host(call, dense);
  const int64_t lowest = wraps ? -size : 0;
  for (int64_t& value : values) {
    SAMEBITS_CHECK_AS(kIndex, lowest <= value && value < size, call.name(),
                      ": an index must lie in [", lowest, ", ", size, "), got ", value);
    value += size & value >> 63;
  }
  return {values.data(), view.shape};
}

}  // namespace samebits
