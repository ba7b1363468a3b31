#include "samebits/ops/internal/batch.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>

namespace samebits {
namespace {

std::span<int64_t> read_integers(Call& call, const char* argument, const TensorView& view) {
  SAMEBITS_CHECK_AS(kType, view.dtype == DType::kInt64, call.name(), ": ", argument,
                    " must be int64, got ", view.dtype);
  SAMEBITS_CHECK(view.rank() == 1 && !view.device.is_cuda(), call.name(), ": ", argument,
                 " must have one dim and be on the CPU, got shape ", view.shape, " on ",
                 view.device);
  const std::span values(call.host_integers(view.size(0)), view.size(0));
  for (int64_t i = 0; i < view.size(0); ++i) {
    std::memcpy(&values[i], static_cast<const char*>(view.data) + i * view.stride(0) * 8, 8);
  }
  return values;
}

}  // namespace

Batch::Batch(Call& call, const TensorView& input, const SequenceLayout& layout)
    : batch_first_(layout.batch_first) {
  if (layout.batch_sizes) {
    call.check_rank("a packed input", input, 2, "(sum of batch_sizes, features)");
    SAMEBITS_CHECK(!layout.lengths, call.name(), ": a packed input has its own lengths; give none");
  } else if (input.rank() != 2 || layout.lengths) {
    call.check_rank("input", input, 3,
                    batch_first_ ? "(batch, steps, features)" : "(steps, batch, features)");
  }
  leading_ = input.shape.drop_back(1);
  if (layout.batch_sizes) {
    schedule_lengths(call, unpack(call, layout));
    return;
  }

  const int64_t steps = input.rank() == 2 ? 1 : leading_[batch_first_ ? 1 : 0];
  host_.batch = leading_[batch_first_ ? 0 : -1];
  if (!layout.lengths) {
    host_.steps = steps;
    host_.rows = capacity();
    schedule_ = host_;
    return;
  }
  const std::span lengths = read_integers(call, "lengths", *layout.lengths);
  call.check_shape("lengths", *layout.lengths, {host_.batch});
  for (int64_t b = 0; b < host_.batch; ++b) {
    SAMEBITS_CHECK(0 <= lengths[b] && lengths[b] <= steps, call.name(), ": lengths[", b,
                   "] must lie in [0, ", steps, "], got ", lengths[b]);
  }
  schedule_lengths(call, lengths.data());
}

// Sets the batch size and the places, and returns the lengths.
const int64_t* Batch::unpack(Call& call, const SequenceLayout& layout) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor has checked.
  const std::span sizes = read_integers(call, "batch_sizes", *layout.batch_sizes);
  int64_t total = 0;
  for (size_t t = 0; t < sizes.size(); ++t) {
    SAMEBITS_CHECK(sizes[t] > 0 && (t == 0 || sizes[t] <= sizes[t - 1]), call.name(),
                   ": batch_sizes must be positive and never grow, got ", sizes[t], " at step ", t);
    total += std::min(sizes[t], leading_[0] + 1);
  }
  SAMEBITS_CHECK(total == leading_[0], call.name(), ": batch_sizes must add up to the ",
                 leading_[0], " rows of the packed input");
  const int64_t batch = host_.batch = sizes.empty() ? 0 : sizes[0];

  int64_t* places = call.host_integers(batch);
  std::iota(places, places + batch, 0);
  if (layout.unsorted_indices) {
    places = read_integers(call, "unsorted_indices", *layout.unsorted_indices).data();
    call.check_shape("unsorted_indices", *layout.unsorted_indices, {batch});
  }
  int64_t* const lengths = call.host_integers(batch);
  int64_t* const taken = call.host_integers(batch);
  std::fill_n(taken, batch, 0);
  for (int64_t b = 0; b < batch; ++b) {
    SAMEBITS_CHECK(0 <= places[b] && places[b] < batch && taken[places[b]]++ == 0, call.name(),
                   ": unsorted_indices must hold each of 0 to ", batch - 1, " once, got ",
                   places[b], " at ", b);
    lengths[b] =
        std::ranges::partition_point(sizes, [&](int64_t size) { return size > places[b]; }) -
        sizes.begin();
  }
  places_ = call.on_device(std::span(places, batch));
  return lengths;
}

void Batch::schedule_lengths(Call& call, const int64_t* lengths) {
  for (int64_t b = 0; b < host_.batch; ++b) {
    host_.steps = std::max(host_.steps, lengths[b]);
    host_.rows += lengths[b];
  }
  schedule_ = host_;
  if (host_.rows == host_.steps * host_.batch) return;

  // A counting sort of the pairs by step. Both tables share a block, to travel in one copy.
  int64_t* const first_rows = call.host_integers(host_.steps + 1 + host_.rows);
  int64_t* const row_sequences = first_rows + host_.steps + 1;
  std::fill_n(first_rows, host_.steps + 1, 0);
  for (int64_t b = 0; b < host_.batch; ++b) {
    for (int64_t t = 0; t < lengths[b]; ++t) ++first_rows[t];
  }
  std::partial_sum(first_rows, row_sequences, first_rows);
  for (int64_t b = host_.batch - 1; b >= 0; --b) {
    for (int64_t t = 0; t < lengths[b]; ++t) row_sequences[--first_rows[t]] = b;
  }
  host_.first_rows = first_rows;
  host_.row_sequences = row_sequences;
  schedule_.first_rows = call.on_device(std::span(first_rows, host_.steps + 1 + host_.rows));
  schedule_.row_sequences = schedule_.first_rows + host_.steps + 1;
}

Dims Batch::shape(int64_t features) const {
  Dims shape = leading_;
  shape.push_back(features);
  return shape;
}

Sequence Batch::sequence(const TensorView& view) const {
  if (leading_.size() == 1) return {view.data, 0, view.stride(0), view.stride(1), places_};
  return {view.data, view.stride(batch_first_ ? 1 : 0), view.stride(batch_first_ ? 0 : 1),
          view.stride(2)};
}

void Batch::clear_padding(Call& call, const TensorView& view) const {
  if (rows() < capacity()) call.zero(view);
}

RowsJob Batch::rows_job(const TensorView& view, const TensorView& rows, bool to_matrix) const {
  return {view.dtype,     schedule_, {0, host_.rows}, view.size(-1),
          sequence(view), rows.data, rows.stride(0),  to_matrix};
}

TensorView Batch::gather(Call& call, const TensorView& view) const {
  const Sequence from = sequence(view);
  const Dims shape = {rows(), view.size(-1)};
  if (from.is_in_row_order(host_) || numel(shape) == 0) {
    return {view.data, view.dtype, shape, {from.batch_stride, from.feature_stride}, view.device};
  }
  const TensorView matrix = call.scratch(shape);
  call.run(rows_job(view, matrix, /*to_matrix=*/true));
  return matrix;
}

void Batch::scatter(Call& call, const TensorView& rows, const TensorView& view) const {
  if (rows.numel() > 0) call.run(rows_job(view, rows, /*to_matrix=*/false));
}

}  // namespace samebits
