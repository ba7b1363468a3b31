#include "samebits/serve/layers.h"

#include "samebits/ops/embedding.h"
#include "samebits/ops/matmul.h"
#include "samebits/ops/memory.h"
#include "samebits/ops/normalization.h"
#include "samebits/serve/weights.h"

namespace samebits {
namespace {

// A batch norm has a weight and a bias too, and a linear layer has an embedding's weight.
void check_no_more(const Weights& weights) {
  weights.check_all_read([](std::string_view name) { return name.find('.') == name.npos; },
                         "it may be a layer of another kind");
}

}  // namespace

Linear::Linear(Context& context, const StateDict& weights, std::string_view prefix, Device device) {
  Weights mine(context, "Linear", weights, prefix, device);
  weight_ = mine.read("weight", mine.matrix_shape("weight", "(out_features, in_features)"));
  bias_ = mine.read_if_present("bias", {output_size()});
  check_no_more(mine);
  if (device.is_cuda()) return;
  // The CPU's product runs along the outputs, so this spares every call a transposition.
  const Tensor columns = copy(context, weight_.transpose(0, 1));
  weight_ = {columns.transpose(0, 1), columns.owner()};
}

Tensor Linear::operator()(Context& context, const TensorView& input,
                          const OptionalView& out) const {
  return linear(context, input, weight_, bias_, out);
}

Embedding::Embedding(Context& context, const StateDict& weights, std::string_view prefix,
                     Device device) {
  Weights mine(context, "Embedding", weights, prefix, device);
  weight_ = mine.read("weight", mine.matrix_shape("weight", "(num_embeddings, embedding_dim)"));
  check_no_more(mine);
}

Tensor Embedding::operator()(Context& context, const TensorView& input,
                             const OptionalView& out) const {
  return embedding(context, input, weight_, out);
}

LayerNorm::LayerNorm(Context& context, const StateDict& weights, std::string_view prefix,
                     Device device, double eps)
    : eps_(eps) {
  Weights mine(context, "LayerNorm", weights, prefix, device);
  if (mine.shape("weight").empty()) mine.refuse_shape("weight", "(..., features)");
  weight_ = mine.read("weight", mine.shape("weight"));
  bias_ = mine.read_if_present("bias", weight_.shape);
  check_no_more(mine);
}

Tensor LayerNorm::operator()(Context& context, const TensorView& input,
                             const OptionalView& out) const {
  return layer_norm(context, input, weight_.shape, weight_, bias_, eps_, out);
}

}  // namespace samebits
