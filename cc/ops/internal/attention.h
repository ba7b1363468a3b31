// Scaled dot-product attention, with the masking of numerics/attention.h. It is internal.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/tensor.h"
#include "samebits/ops/random.h"

namespace samebits {

// All tensors have the same leading dims. Heads share keys and values through a stride of zero.
// Beside tensors in half precision, the bias and its gradient are float32.
struct Attention {
  TensorView query;     // (..., L, E)
  TensorView key;       // (..., S, E)
  TensorView value;     // (..., S, V)
  OptionalView bias;    // Broadcasts to (..., L, S).
  bool causal = false;  // Whether query i sees keys 0 to i alone.
  double scale = 1;
  double dropout = 0;
  RandomKey random = {};  // Run n of 128 queries draws from stream + n, by position in its weights.
};

// softmax(query key^T * scale + bias) value, of shape (..., L, V). A row with no key is +0. Memory
// grows with 128 S.
Tensor attention(Context& context, const Attention& inputs);

struct AttentionGradients {
  Tensor query;
  Tensor key;  // This and the value's are dot products over the queries, counted from the first.
  Tensor value;
  Tensor bias;  // (..., L, S). Undefined unless asked for.
};

AttentionGradients attention_backward(Context& context, const TensorView& grad,
                                      const Attention& inputs, bool for_bias);

}  // namespace samebits
