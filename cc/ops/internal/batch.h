// The sequences of one call: checks their layout, and describes it to the kernels.
#pragma once

#include "samebits/kernels/recurrent.h"
#include "samebits/kernels/schedule.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/recurrent.h"

namespace samebits {

class Batch {
 public:
  // `input` has been through the call.
  Batch(Call& call, const TensorView& input, const SequenceLayout& layout);

  const Schedule& schedule() const { return schedule_; }
  const Schedule& host_schedule() const { return host_; }
  int64_t size() const { return host_.batch; }
  int64_t rows() const { return host_.rows; }
  bool is_single_step() const { return leading_.size() == 1 && places_ == nullptr; }

  // The number of vectors in the input, padding included.
  int64_t capacity() const { return numel(leading_); }

  // The shape of a tensor that is laid out like the input.
  Dims shape(int64_t features) const;

  // Such a tensor, for a kernel.
  Sequence sequence(const TensorView& view) const;

  // Zeros the padding of such a tensor, which is contiguous and not yet filled.
  void clear_padding(Call& call, const TensorView& view) const;

  // Its valid vectors as a matrix of rows: in place if they lie that way, or else a copy.
  TensorView gather(Call& call, const TensorView& view) const;

  // The other way, to a contiguous tensor.
  void scatter(Call& call, const TensorView& rows, const TensorView& view) const;

 private:
  void schedule_lengths(Call& call, const int64_t* lengths);
  const int64_t* unpack(Call& call, const SequenceLayout& layout);
  RowsJob rows_job(const TensorView& view, const TensorView& rows, bool to_matrix) const;

  Dims leading_;  // The input's shape without its features.
  bool batch_first_;
  Schedule host_;
  Schedule schedule_;
  const int64_t* places_ = nullptr;  // On the call's device.
};

}  // namespace samebits
