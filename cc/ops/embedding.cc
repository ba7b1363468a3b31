#include "samebits/ops/embedding.h"

#include <algorithm>

#include "samebits/kernels/bags.h"
#include "samebits/kernels/embedding.h"
#include "samebits/kernels/scatter.h"
#include "samebits/ops/internal/indices.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {

Tensor embedding(Context& context, const TensorView& input, const TensorView& weight,
                 const OptionalView& out) {
  Call call(context, "embedding", out);
  call.allow_half();
  const TensorView table = call.floating_in_place("weight", weight);
  call.check_rank("weight", table, 2, "(num_embeddings, embedding_dim)");
  const TensorView indices = resolve_indices(call, "input", input, table.size(0));
  Dims shape = input.shape;
  shape.push_back(table.size(1));
  Tensor result = call.result(shape);
  if (result.numel() > 0) {
    call.run(LookUpJob{.dtype = call.storage(),
                       .rows = indices.numel(),
                       .width = table.size(1),
                       .indices = indices.data_as<int64_t>(),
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
  const TensorView indices = resolve_indices(call, "input", input, rows, padding_idx);
  if (result.numel() == 0) return call.rounded(std::move(result));

  const Dims shape = {indices.numel(), terms.size(-1)};
  const ScatterRule rule = {call.dtype(),
                            scale_grad_by_freq ? ScatterRule::kMean : ScatterRule::kSum,
                            /*include_self=*/false};
  ScatterJob job(rule, indices.reshape({shape[0], 1}).expand(shape), terms.reshape(shape), result,
                 /*dim=*/0, /*span=*/1);
  job.fills = true;
  call.run(job);
  return call.rounded(std::move(result));
}

namespace {

// For each bag, the weighted sum of the table's rows that `input` names from one of the offsets up
// to the next. Or else their `largest` elements, and the rows that those come from.
Values bags(Context& context, View table, View input, View offsets, Optional weights,
            std::optional<int64_t> padding_idx, bool largest) {
  Call call(context, "embedding_bag");
  TensorView rows = call.floating("weight", table);
  call.check_rank("weight", rows, 2, "(num_embeddings, embedding_dim)");
  call.check_rank("input", input, 1, "(indices,)");
  call.check_rank("offsets", offsets, 1, "(bags,)");
  if (rows.stride(1) != 1) rows = call.contiguous(rows);
  const TensorView indices = resolve_indices(call, "input", input, rows.size(0), padding_idx);
  const TensorView firsts = resolve_indices(call, "offsets", offsets, input.size(0) + 1);
  const std::span<const int64_t> starts = on_host(call, firsts);
  SAMEBITS_CHECK(!starts.empty() && starts[0] == 0 && std::ranges::is_sorted(starts),
                 "embedding_bag: offsets must start at 0, and never fall");
  const void* const factors =
      weights ? call.contiguous(call.floating("per_sample_weights", *weights, input.shape)).data
              : nullptr;
  const Dims shape = {std::ssize(starts) - 1, rows.size(1)};
  Tensor result = call.empty(shape);
  Tensor chosen = largest ? call.empty(shape, DType::kInt64) : Tensor();
  if (result.numel() > 0) {
    call.run(BagsJob{.dtype = call.dtype(),
                     .bags = shape[0],
                     .width = shape[1],
                     .starts = firsts.data_as<int64_t>(),
                     .rows = indices.data_as<int64_t>(),
                     .table = rows.data,
                     .row_stride = rows.stride(0),
                     .weights = factors,
                     .out = result.data,
                     .chosen = static_cast<int64_t*>(chosen.data)});
  }
  return pack(std::move(result), std::move(chosen));
}

}  // namespace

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
  all.declare({"_bags(Tensor table, Tensor input, Tensor offsets, Tensor? weights, "
               "SymInt? padding_idx, bool largest) -> (Tensor, Tensor)",
               "shape = [offsets.shape[0] - 1, table.shape[1]]; "
               "new(table, shape), new(table if largest else None, shape, 'int64')"},
              bags);
}

}  // namespace samebits
