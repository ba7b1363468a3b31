#include "samebits/ops/internal/indices.h"

#include <algorithm>

#include "samebits/kernels/indices.h"

namespace samebits {
namespace {

TensorView dense_indices(Call& call, const char* argument, const TensorView& view) {
  SAMEBITS_CHECK_AS(kType, view.dtype == DType::kInt64 || view.dtype == DType::kInt32, call.name(),
                    ": ", argument, " must be int64 or int32, got ", view.dtype);
  return call.contiguous(call.operand(argument, view));
}

// With no branch and no comparison, so that every instruction set takes several at a time.
bool all_below(std::span<const int64_t> values, int64_t size) {
  uint64_t signs = 0;
  for (const uint64_t value : values) signs |= value | (size - 1 - value);
  return signs >> 63 == 0;
}

// For the first index that the rule does not allow, calls refuse(index, position), which throws.
template <class Refuse>
TensorView resolved(Call& call, const TensorView& dense, const IndexRule& rule,
                    const Refuse& refuse) {
  const TensorView places = call.scratch(dense.shape, DType::kInt64);
  bool are_allowed = true;
  if (dense.numel() > 0) {
    call.run(IndexJob{rule, dense.dtype, dense.numel(), dense.data, places.data_as<int64_t>(),
                      &are_allowed});
  }
  if (are_allowed) return places;
  const std::span<const int64_t> values = on_host(call, dense);
  for (const int64_t& value : values) {
    if (!rule.allows(value)) refuse(value, &value - values.data());
  }
  internal::fail(ErrorKind::kIndex, call.name(), ": the indices changed while they were read");
}

}  // namespace

std::span<const int64_t> on_host(Call& call, const TensorView& dense) {
  const auto count = static_cast<size_t>(dense.numel());
  const void* data = dense.data;
  if (dense.device.is_cuda() && count > 0) {
    void* const copy = call.host_integers(dense.numel());
    call.run(TransferJob{data, copy, count * size_of(dense.dtype), /*to_host=*/true});
    data = copy;
  }
  if (dense.dtype == DType::kInt64) return {static_cast<const int64_t*>(data), count};
  int64_t* const wide = call.host_integers(dense.numel());
  std::copy_n(static_cast<const int32_t*>(data), count, wide);
  return {wide, count};
}

TensorView resolve_indices(Call& call, const char* argument, const TensorView& view, int64_t limit,
                           std::optional<int64_t> ignored) {
  const IndexRule rule = {0, limit, ignored.has_value(), ignored.value_or(0)};
  return resolved(call, dense_indices(call, argument, view), rule, [&](int64_t index, int64_t at) {
    internal::fail(ErrorKind::kIndex, call.name(), ": ", argument, " must lie in [0, ", limit,
                   "), got ", index, " at position ", at);
  });
}

TensorView checked_index(Call& call, const TensorView& view, int64_t size, bool wraps) {
  const TensorView dense = dense_indices(call, "an index", view);
  if (!dense.device.is_cuda() && dense.dtype == DType::kInt64 &&
      all_below(on_host(call, dense), size)) {
    return dense;
  }
  const int64_t lowest = wraps ? -size : 0;
  return resolved(call, dense, {lowest, size}, [&](int64_t index, int64_t /*at*/) {
    internal::fail(ErrorKind::kIndex, call.name(), ": an index must lie in [", lowest, ", ", size,
                   "), got ", index);
  });
}

}  // namespace samebits
