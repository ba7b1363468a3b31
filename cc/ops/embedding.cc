#include "samebits/ops/embedding.h"

#include "samebits/kernels/embedding.h"
#include "samebits/kernels/scatter.h"
#include "samebits/ops/internal/indices.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {

Tensor embedding(Context& context, const TensorView& input, const TensorView& weight,
                 const OptionalView& out) {
  Call call(context, "embedding", out);
  call.allow_half();
  const TensorView table = call.floating("weight", weight);
  call.check_rank("weight", table, 2, "(num_embeddings, embedding_dim)");
  const std::span<int64_t> indices = read_indices(call, "input", input, table.size(0));
  Dims shape = input.shape;
  shape.push_back(table.size(1));
  Tensor result = call.result(shape);
  if (result.numel() > 0) {
    call.run(LookUpJob{.dtype = call.storage(),
                       .rows = std::ssize(indices),
                       .width = table.size(1),
                       .indices = call.on_device(indices),
                       .table = {table.data, table.stride(0), table.stride(1)},
                       .out = result.data});
  }
  return call.finish(std::move(result));
}

Tensor embedding_backward(Context& context, const TensorView& grad, const TensorView& input,
                          int64_t rows, std::optional<int64_t> padding_idx,
                          bool scale_grad_by_freq) {
  Call call(context, "embedding_backward");
  call.widen_half();
  SAMEBITS_CHECK(grad.rank() > 0 && grad.shape.drop_back(1) == input.shape,
                 "embedding_backward: grad must have the shape of input ", input.shape,
                 " and one more dim, got ", grad.shape);
  SAMEBITS_CHECK_AS(kIndex, !padding_idx || (0 <= *padding_idx && *padding_idx < rows),
                    "embedding_backward: padding_idx must lie in [0, ", rows, "), got ",
                    padding_idx.value_or(0));
  const TensorView terms = call.contiguous(call.floating("grad", grad));
  Tensor result = call.empty({rows, terms.size(-1)});
  const std::span<int64_t> indices = read_indices(call, "input", input, rows, padding_idx);
  if (result.numel() == 0) return call.rounded(std::move(result));

  const int64_t count = std::ssize(indices);
  const Dims shape = {count, terms.size(-1)};
  const ScatterRule rule = {call.dtype(),
                            scale_grad_by_freq ? ScatterRule::kMean : ScatterRule::kSum,
                            /*include_self=*/false};
  ScatterJob job(rule, TensorView(indices.data(), DType::kInt64, shape, {1, 0}),
                 terms.reshape(shape), result, /*dim=*/0, /*span=*/1);
  job.fills = true;
  call.run(job);
  return call.rounded(std::move(result));
}

void declare_embedding(Primitives& all) {
  const std::string for_backward = "SymInt? padding_idx, bool scale_grad_by_freq) -> Tensor";
  all.declare(
      {"embedding(Tensor input, Tensor weight, " + for_backward,
       "new(weight, input.shape + weight.shape[1:])"},
      +[](Context& context, View input, View weight, std::optional<int64_t>, bool) {
        return embedding(context, input, weight);
      });
  all.declare({"embedding_backward(Tensor grad, Tensor input, SymInt rows, " + for_backward,
               "new(grad, [rows, grad.shape[-1]])"},
              embedding_backward);
}

}  // namespace samebits
