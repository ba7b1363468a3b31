// A recurrent layer for inference, and the streams that run through it.
//
//   const samebits::Recurrent lstm(context, samebits::StateDict::open("model.safetensors"),
//   "lstm"); samebits::StreamState stream = lstm.new_state(context); lstm.step(context, {x.data(),
//   {128}}, stream, samebits::TensorView(y.data(), {256}));
//
// T is the number of steps, B the batch size and F the input's features.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"
#include "samebits/ops/recurrent.h"
#include "samebits/serve/state_dict.h"

namespace samebits {

namespace internal {
class Stack;
}

// What one stream remembers. It serves one call at a time, and may move between threads.
class SAMEBITS_API StreamState {
 public:
  StreamState(StreamState&&) = default;
  StreamState& operator=(StreamState&&) = default;

  // h and c, in the shapes that PyTorch gives them for a sequence with no batch dim. Later steps
  // change what they show.
  State view() const;

  // The bytes of a safetensors file with the keys h and c, which a GRU lacks.
  std::string save(Context& context) const;

 private:
  friend class Recurrent;
  StreamState() = default;

  Tensor h_;
  Tensor c_;
};

// An LLTM, an LSTM or a GRU of any depth, with its own packed copy of the weights. This is what
// Python's freeze() makes. It never changes, so threads may share it, and copies share the weights.
class SAMEBITS_API Recurrent {
 public:
  // `prefix` is the module's name within the model, or empty. The keys under it give the cell, the
  // sizes, the depth and the directions. They are those of PyTorch's LSTM, GRU, LSTMCell or
  // GRUCell, of an LLTM or LLTMCell, or of a list of LLTMs of one size that each feed the next.
  //
  // The weights are packed for the context's instruction set. Under any other, calls are slower.
  Recurrent(Context& context, const StateDict& weights, std::string_view prefix = {},
            Device device = {});

  // Moving copies, so that no layer is ever empty.
  Recurrent(const Recurrent&) = default;
  Recurrent& operator=(const Recurrent&) = default;

  Cell cell() const;
  int layers() const;
  int directions() const;
  int64_t input_size() const;
  int64_t hidden_size() const;
  int64_t output_size() const;  // The width of h, times the directions.
  DType dtype() const;          // float32 or float64.
  Device device() const;

  // Whole sequences, as the module takes them in Python: h and c are (layers * directions, B, ...),
  // without the first dim for a lone LLTM. A layer of depth 1 also takes a single step, as a cell
  // does: (B, F) and a state of (B, ...) give the next state and no output.
  RecurrentResult operator()(Context& context, const TensorView& input, const State& state = {},
                             const SequenceLayout& layout = {}) const;

  // ---- Streams, for a layer with one direction ----

  // Starts from zeros, or from a copy of `from`: new_state(context, other.view()) forks a stream.
  StreamState new_state(Context& context, const State& from = {}) const;

  // From the bytes that StreamState::save gave, on any machine and device.
  StreamState restore_state(Context& context, std::string_view saved) const;

  // Feeds a stream one step, (F), or several, (T, F), and returns the output for each. If this
  // throws, the stream is as it was.
  //
  // With `out`, which is as in ops/elementwise.h, a CPU step takes no lock, and allocates nothing
  // once the context has seen its shape.
  Tensor step(Context& context, const TensorView& input, StreamState& stream,
              const OptionalView& out = {}) const;

  // The same for B different streams, with input (B, F) or (T, B, F). A batch reads the weights
  // once, and gives each stream the bits that it would get alone. `lengths` is as in
  // SequenceLayout.
  Tensor step(Context& context, const TensorView& input, std::span<StreamState* const> streams,
              const OptionalView& out = {}, const OptionalView& lengths = {}) const;

 private:
  Tensor feed(Context& context, const TensorView& input, std::span<StreamState* const> streams,
              bool batched, const OptionalView& out, const OptionalView& lengths) const;

  std::shared_ptr<const internal::Stack> stack_;
};

}  // namespace samebits
