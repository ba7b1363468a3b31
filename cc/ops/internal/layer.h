// One recurrent layer, whatever its cell: its weights' checks, and its two passes.
#pragma once

#include <array>
#include <span>

#include "samebits/kernels/recurrent.h"
#include "samebits/ops/internal/batch.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/recurrent.h"

namespace samebits {

// Where one direction's gradients go, in the order of RnnWeights. Rows are contiguous.
using WeightDestinations = std::array<OptionalView, 5>;

class Layer {
 public:
  // An LLTM.
  Layer(Call& call, const TensorView& weights, const TensorView& bias);
  // An LSTM or a GRU.
  Layer(Call& call, Cell cell, std::span<const RnnWeights> directions);

  int directions() const { return count_; }
  const Recurrence& direction(int index) const { return directions_[index]; }
  int64_t features() const { return directions_[0].features; }
  int64_t units() const { return directions_[0].units; }
  int64_t width() const { return directions_[0].width; }
  bool has_c() const { return !directions_[0].traits.memory_is_h; }

  // The result of cpu::pack for a direction, which forward then uses.
  void set_packed(int index, const void* packed) { packed_[index] = packed; }

  void check_input(const Call& call, const TensorView& input) const;

  // Advances contiguous states of (directions, B, ...) elements in place, and fills the valid part
  // of `output`. With one direction, `output` may be `input`.
  void advance(Call& call, const Batch& batch, const TensorView& input, const TensorView& h,
               const TensorView& c, const OptionalView& output, const OptionalView& saved) const;

  // The same for a public operator, which calls its state's two arguments `names`.
  RecurrentResult forward(Call& call, const TensorView& input, const State& state,
                          std::array<const char*, 2> names, const SequenceLayout& layout,
                          bool for_backward) const;

  // The gradients of the input, h and c. Those of the weights go to `destinations`.
  std::array<Tensor, 3> backward(Call& call, const ResultGradients& grad, const TensorView& saved,
                                 const TensorView& input, const SequenceLayout& layout,
                                 bool for_input,
                                 std::span<const WeightDestinations> destinations) const;

 private:
  void add_direction(Call& call, Cell cell, const RnnWeights& weights);
  Tensor first_state(Call& call, const Batch& batch, const char* name, const OptionalView& given,
                     int64_t size) const;
  Dims saved_shape(const Batch& batch) const;
  RecurrentPass pass(const Batch& batch, int index, bool forward) const;
  Sequence columns(const Batch& batch, const OptionalView& view, int index) const;

  std::array<Recurrence, 2> directions_;
  std::array<const void*, 2> packed_ = {};
  int count_ = 0;
  bool stacks_states_ = true;  // Whether a sequence's state has a leading dim for the directions.
};

}  // namespace samebits
