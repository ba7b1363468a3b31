// Layers without state, for inference. Each has its own copy of its weights and never changes, so
// threads may share it, and copies share the weights.
//
// `prefix` is the module's name within the model, or empty, and the keys under it are PyTorch's.
// With `out`, which is as in ops/elementwise.h, a CPU call takes no lock, and allocates nothing
// once the context has seen its shape.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"
#include "samebits/serve/state_dict.h"

namespace samebits {

// Takes (..., input_size) to (..., output_size). The bias is optional.
class SAMEBITS_API Linear {
 public:
  Linear(Context& context, const StateDict& weights, std::string_view prefix = {},
         Device device = {});

  int64_t input_size() const { return weight_.size(1); }
  int64_t output_size() const { return weight_.size(0); }

  Tensor operator()(Context& context, const TensorView& input, const OptionalView& out = {}) const;

 private:
  Tensor weight_;
  std::optional<Tensor> bias_;
};

// Takes indices of shape (...), each in [0, input_size), to (..., output_size).
class SAMEBITS_API Embedding {
 public:
  Embedding(Context& context, const StateDict& weights, std::string_view prefix = {},
            Device device = {});

  int64_t input_size() const { return weight_.size(0); }
  int64_t output_size() const { return weight_.size(1); }

  Tensor operator()(Context& context, const TensorView& input, const OptionalView& out = {}) const;

 private:
  Tensor weight_;
};

// Normalizes the last dims, which have the weight's shape. The bias is optional. A state dict does
// not hold `eps`, so give the module's.
class SAMEBITS_API LayerNorm {
 public:
  LayerNorm(Context& context, const StateDict& weights, std::string_view prefix = {},
            Device device = {}, double eps = 1e-5);

  int64_t input_size() const { return weight_.size(-1); }
  int64_t output_size() const { return input_size(); }

  Tensor operator()(Context& context, const TensorView& input, const OptionalView& out = {}) const;

 private:
  Tensor weight_;
  std::optional<Tensor> bias_;
  double eps_;
};

}  // namespace samebits
