// Which (step, sequence) pairs of a batch exist, and where their values lie.
#pragma once

#include <cstdint>

#include "samebits/kernels/range.h"
#include "samebits/numerics/lane.h"

namespace samebits {

// Numbers the valid pairs (t, b) as rows: t ascending, then b in the caller's order. Activations
// and gate gradients are stored by row. So padding costs nothing, the rows of a step are adjacent,
// and a weight gradient is a plain product over rows, whatever the caller's layout was.
struct Schedule {
  SAMEBITS_INLINE bool is_ragged() const { return first_rows != nullptr; }

  // For t up to and including `steps`.
  SAMEBITS_INLINE int64_t first_row(int64_t t) const {
    return is_ragged() ? first_rows[t] : t * batch;
  }

  // The rows of step t that belong to a range of sequences.
  SAMEBITS_INLINE Range rows_at(int64_t t, Range sequences) const {
    if (!is_ragged()) return {t * batch + sequences.begin, t * batch + sequences.end};
    const Range all = {first_rows[t], first_rows[t + 1]};
    return {first_at_least(row_sequences, all, sequences.begin),
            first_at_least(row_sequences, all, sequences.end)};
  }

  SAMEBITS_INLINE int64_t sequence_of(int64_t t, int64_t row) const {
    return is_ragged() ? row_sequences[row] : row - t * batch;
  }

  SAMEBITS_INLINE int64_t step_of(int64_t row) const {
    return is_ragged() ? first_at_least(first_rows, {0, steps}, row + 1) - 1 : row / batch;
  }

  SAMEBITS_INLINE static int64_t first_at_least(const int64_t* sorted, Range range, int64_t value) {
    while (range.begin < range.end) {
      const int64_t middle = range.begin + range.size() / 2;
      if (sorted[middle] < value) {
        range.begin = middle + 1;
      } else {
        range.end = middle;
      }
    }
    return range.begin;
  }

  int64_t steps = 0;  // The length of the longest sequence.
  int64_t batch = 0;
  int64_t rows = 0;
  // Null when every sequence has every step.
  const int64_t* first_rows = nullptr;     // steps + 1 of them.
  const int64_t* row_sequences = nullptr;  // One for each row.
};

// A caller's tensor with a vector for each (t, b): padded, or packed as a PackedSequence is.
struct Sequence {
  template <class T>
  SAMEBITS_INLINE T* at(const Schedule& schedule, int64_t t, int64_t b) const {
    return static_cast<T*>(data) + (places != nullptr
                                        ? (schedule.first_row(t) + places[b]) * batch_stride
                                        : t * step_stride + b * batch_stride);
  }

  // Whether row r simply lies at r * batch_stride.
  SAMEBITS_INLINE bool is_in_row_order(const Schedule& schedule) const {
    return !schedule.is_ragged() && places == nullptr &&
           (schedule.steps == 1 || step_stride == schedule.batch * batch_stride);
  }

  void* data = nullptr;
  int64_t step_stride = 0;
  int64_t batch_stride = 0;
  int64_t feature_stride = 1;
  // For packed data, each sequence's place within a step. Null for padded data.
  const int64_t* places = nullptr;
};

}  // namespace samebits
