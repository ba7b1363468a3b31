// Recurrent layers over floating tensors: the LLTM, the LSTM and the GRU.
//
// A sequence's outputs, final state and input gradients have the same bits alone or in any batch,
// padded or packed, and (in one direction) whole or cut into calls of any length.
//
// T is the number of steps, B the batch size, F the input's features, and H the number of units.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

enum class Cell : uint8_t { kLltm, kLstm, kGru };

// How `input` and `output` hold their sequences. By default they are (T, B, F), all of length T.
// A 2-dim input that is not packed is a single step, (B, F), which has a state but no output.
// The tensors here are 1-dim int64 on the CPU, whatever the input's device.
struct SequenceLayout {
  bool batch_first = false;  // (B, T, F).
  // Each sequence's length, from 0 to T. Padding is never read, and its outputs are zero.
  OptionalView lengths = {};
  // Or the fields of PyTorch's PackedSequence, whose data is (sum of batch_sizes, F).
  OptionalView batch_sizes = {};
  OptionalView unsorted_indices = {};
};

// h and c. An absent one stands for zeros. The GRU has no c.
struct State {
  OptionalView h = {};
  OptionalView c = {};
};

struct RecurrentResult {
  Tensor output;  // h at every step.
  Tensor h;       // The state after each sequence's last step.
  Tensor c;
  Tensor saved;  // What backward needs, if it was asked for. Its layout is not stable.
};

// The gradients of a RecurrentResult. An absent one stands for zeros.
struct ResultGradients {
  OptionalView output = {};
  State state = {};
};

// ---- The LLTM ----
//
// `weights` is (3H, H + F), with the state's columns first, and `bias` is (3H) or (1, 3H). The row
// blocks of z = [h, x] weights^T + bias are the input gate, the output gate and the candidate:
//
//   c' = c + elu(z2) sigmoid(z0)      h' = tanh(c') sigmoid(z1)

// One step, for input (B, F) and a state of two (B, H).
SAMEBITS_API RecurrentResult lltm_cell(Context& context, const TensorView& input,
                                       const TensorView& weights, const TensorView& bias,
                                       const State& state = {}, bool for_backward = false);

// Whole sequences, from a state of two (B, H).
SAMEBITS_API RecurrentResult lltm(Context& context, const TensorView& input,
                                  const TensorView& weights, const TensorView& bias,
                                  const State& state = {}, const SequenceLayout& layout = {},
                                  bool for_backward = false);

// Which gradients to compute, beside those of the first state.
struct Wanted {
  bool input = true;
  bool weights = true;
};

struct LltmGradients {
  Tensor input;
  Tensor h;
  Tensor c;
  Tensor weights;
  Tensor bias;
};

// For either of the two.
SAMEBITS_API LltmGradients lltm_backward(Context& context, const ResultGradients& grad,
                                         const TensorView& saved, const TensorView& input,
                                         const TensorView& weights, const TensorView& bias,
                                         const SequenceLayout& layout = {}, Wanted wanted = {});

// ---- The LSTM and the GRU ----

// One direction of one layer, with PyTorch's names, shapes and order of gates. G is 4 for the LSTM
// and 3 for the GRU. P is the width of h, which is H unless there is a projection.
struct RnnWeights {
  TensorView weight_ih;         // (G H, F)
  TensorView weight_hh;         // (G H, P)
  OptionalView bias_ih = {};    // (G H)
  OptionalView bias_hh = {};    // (G H)
  OptionalView weight_hr = {};  // (P, H), for the LSTM alone.
};

// One layer, with D = 1 or 2 `directions`; the second runs from each sequence's end to its start.
// The output has D P features. h is (D, B, P) and c is (D, B, H), without the D for a single step.
SAMEBITS_API RecurrentResult rnn(Context& context, Cell cell, const TensorView& input,
                                 std::span<const RnnWeights> directions, const State& state = {},
                                 const SequenceLayout& layout = {}, bool for_backward = false);

struct RnnGradients {
  Tensor input;
  Tensor h;
  Tensor c;
  std::array<std::array<Tensor, 5>, 2> weights;  // For each direction, in the order of RnnWeights.
};

SAMEBITS_API RnnGradients rnn_backward(Context& context, Cell cell, const ResultGradients& grad,
                                       const TensorView& saved, const TensorView& input,
                                       std::span<const RnnWeights> directions,
                                       const SequenceLayout& layout = {}, Wanted wanted = {});

}  // namespace samebits
