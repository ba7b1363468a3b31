#include "samebits/serve/stack.h"

#include <array>

namespace samebits::internal {
namespace {

// One of `count` equal parts of a contiguous tensor.
TensorView part(const TensorView& whole, int index, int count) {
  const int64_t size = whole.numel() / count;
  return {static_cast<char*>(whole.data) + index * size * size_of(whole.dtype),
          whole.dtype,
          {size},
          {1},
          whole.device};
}

}  // namespace

const char* name_of(Cell cell) {
  constexpr std::array<const char*, 3> kNames = {"lltm", "lstm", "gru"};
  return kNames[static_cast<size_t>(cell)];
}

Stack::Stack(Weights& weights) : isa_(weights.context().isa()) {
  Call call(weights.context(), "Recurrent");
  const std::string found = weights.first_of({"weight_ih_l0", "weight_ih", "weights", "0.weights"});
  if (found == "weights") {
    add_lltm(call, weights, "");
  } else if (found == "0.weights") {
    while (weights.has(std::to_string(layers()) + ".weights")) {
      add_lltm(call, weights, std::to_string(layers()) + ".");
    }
    weights.check_all_read(
        [](std::string_view name) { return name.find_first_of("0123456789") == 0; },
        "load each member of the list by its own prefix");
  } else {
    add_rnn(call, weights, /*is_cell=*/found == "weight_ih");
    weights.check_all_read(
        [](std::string_view name) {
          return (name.starts_with("weight_") || name.starts_with("bias_")) &&
                 name.find('.') == std::string_view::npos;
        },
        "keys that go with it are missing");
  }

  if (call.device().is_cuda()) return;
  packed_layers_ = layers_;
  for (Layer& layer : packed_layers_) {
    for (int index = 0; index < layer.directions(); ++index) {
      panels_.push_back(cpu::pack(call.context(), layer.direction(index)));
      layer.set_packed(index, panels_.back().get());
    }
  }
}

void Stack::add_lltm(Call& call, Weights& weights, const std::string& prefix) {
  constexpr const char* kForm = "(3 * state_size, state_size + input_features)";
  const std::string name = prefix + "weights";
  Dims shape = weights.matrix_shape(name, kForm);
  if (shape[0] == 0 || shape[0] % 3 != 0 || shape[1] < shape[0] / 3) {
    weights.refuse_shape(name, kForm);
  }
  if (!layers_.empty()) shape = {3 * first().units(), 2 * first().units()};
  const TensorView matrix = keep(weights.read(name, shape));
  const std::string bias = prefix + "bias";
  const Dims bias_shape = weights.shape(bias).size() == 2 ? Dims{1, shape[0]} : Dims{shape[0]};
  layers_.emplace_back(call, matrix, keep(weights.read(bias, bias_shape)));
}

void Stack::add_rnn(Call& call, Weights& weights, bool is_cell) {
  constexpr const char* kForm = "(4 * hidden_size, hidden_size), or 3 * for a GRU";
  const std::string zero = is_cell ? "" : "_l0";
  const bool projects = weights.has("weight_hr" + zero);
  const bool biased = weights.has("bias_ih" + zero) || weights.has("bias_hh" + zero);
  const int directions = !is_cell && weights.has("weight_ih_l0_reverse") ? 2 : 1;
  const Dims& state_shape = weights.matrix_shape("weight_hh" + zero, kForm);
  const int64_t rows = state_shape[0];
  const int64_t width = state_shape[1];
  const int64_t units = projects ? rows / 4 : width;
  if (width == 0 || (rows != 4 * units && rows != 3 * units)) {
    weights.refuse_shape("weight_hh" + zero, kForm);
  }
  cell_ = rows == 4 * units ? Cell::kLstm : Cell::kGru;

  int64_t features = weights.matrix_shape("weight_ih" + zero, "(gates, input_size)")[1];
  std::string suffix = zero;
  do {
    std::array<RnnWeights, 2> both;
    for (int index = 0; index < directions; ++index) {
      const auto read = [&](const char* name, const Dims& shape) {
        return keep(weights.read(name + suffix + (index == 0 ? "" : "_reverse"), shape));
      };
      both[index] = {read("weight_ih", {rows, features}), read("weight_hh", {rows, width})};
      if (biased) both[index].bias_ih = read("bias_ih", {rows});
      if (biased) both[index].bias_hh = read("bias_hh", {rows});
      if (projects) both[index].weight_hr = read("weight_hr", {width, units});
    }
    layers_.emplace_back(call, cell_, std::span(both.data(), directions));
    features = directions * width;
    suffix = "_l" + std::to_string(layers());
  } while (!is_cell && weights.has("weight_ih" + suffix));
}

Dims Stack::state_shape(std::optional<int64_t> batch, int64_t size) const {
  Dims shape;
  if (cell_ != Cell::kLltm || layers() > 1)
    shape.push_back(int64_t{layers()} * first().directions());
  if (batch) shape.push_back(*batch);
  shape.push_back(size);
  return shape;
}

void Stack::advance(Call& call, const Batch& batch, const TensorView& input, const TensorView& h,
                    const TensorView& c, const OptionalView& output) const {
  first().check_input(call, input);
  const bool packed = !packed_layers_.empty() && call.context().isa() == isa_;
  const std::vector<Layer>& stack = packed ? packed_layers_ : layers_;
  const int count = layers();
  const TensorView memory = first().has_c() ? c : call.scratch(h.shape);
  if (output) batch.clear_padding(call, *output);

  // In one direction each layer overwrites its input. Two take turns with a second sequence.
  const OptionalView spare =
      output && count > 1 && first().directions() == 2 ? call.scratch(output->shape) : output;
  TensorView from = input;
  for (int index = 0; index < count; ++index) {
    const TensorView mine = part(h, index, count);
    const bool last = index == count - 1;
    // After a single step, a layer's state is the next one's input.
    const OptionalView none;
    const OptionalView& to =
        batch.is_single_step() && !last ? none : ((count - index) % 2 == 1 ? output : spare);
    stack[index].advance(call, batch, from, mine, part(memory, index, count), to, none);
    if (!last) from = to ? *to : mine.reshape(batch.shape(output_size()));
  }
}

}  // namespace samebits::internal
