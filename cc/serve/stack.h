// The weights of a Recurrent, and the way through its layers.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "samebits/ops/internal/layer.h"
#include "samebits/serve/weights.h"

namespace samebits::internal {

const char* name_of(Cell cell);

class Stack {
 public:
  explicit Stack(Weights& weights);

  Cell cell() const { return cell_; }
  int layers() const { return static_cast<int>(layers_.size()); }
  const Layer& first() const { return layers_.front(); }
  int64_t output_size() const { return first().directions() * first().width(); }
  const Tensor& any_weight() const { return tensors_.front(); }

  // Gives the call the weights' dtype and device.
  void begin(Call& call) const { call.floating("the layer", any_weight()); }

  // The shape that PyTorch gives h or c, for a batch or for a sequence by itself.
  Dims state_shape(std::optional<int64_t> batch, int64_t size) const;

  // Advances contiguous states of (layers * directions, B, ...) elements in place, and fills the
  // contiguous `output`. A single step needs no output, and a GRU no c.
  void advance(Call& call, const Batch& batch, const TensorView& input, const TensorView& h,
               const TensorView& c, const OptionalView& output) const;

 private:
  void add_lltm(Call& call, Weights& weights, const std::string& prefix);
  void add_rnn(Call& call, Weights& weights, bool is_cell);
  TensorView keep(Tensor tensor) { return tensors_.emplace_back(std::move(tensor)); }

  Cell cell_ = Cell::kLltm;
  std::vector<Tensor> tensors_;
  std::vector<Layer> layers_;
  // The same layers with packed weights, which serve one instruction set. Empty on a GPU.
  Isa isa_;
  std::vector<Layer> packed_layers_;
  std::vector<std::shared_ptr<void>> panels_;
};

}  // namespace samebits::internal
