#include "samebits/ops/internal/attention.h"

#include "samebits/kernels/attention.h"
#include "samebits/kernels/matmul.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/random_key.h"

namespace samebits {
namespace {

// The queries go a leaf at a time, so that each run adds one leaf to the gradients of the keys.
constexpr int64_t kRun = numerics::kLeaf;

Dims with(Dims leading, int64_t rows, int64_t columns) {
  leading.push_back(rows);
  leading.push_back(columns);
  return leading;
}

// The view with contiguous rows. A copy leaves out the dims that it is broadcast along.
TensorView with_dense_rows(Call& call, const TensorView& view) {
  if (view.stride(-1) == 1 || view.size(-1) == 1 || view.numel() == 0) return view;
  TensorView distinct = view;
  for (int dim = 0; dim < view.rank() - 1; ++dim) {
    if (view.stride(dim) == 0) distinct.shape[dim] = 1;
  }
  return call.contiguous(distinct).expand(view.shape);
}

// The checked inputs, and the steps that forward and backward take for each run of queries.
class Runs {
 public:
  Runs(Call& call, const Attention& inputs) : call_(call), in_(inputs) {
    call.allow_half();
    const TensorView q = call.floating("query", inputs.query);
    SAMEBITS_CHECK(
        q.rank() >= 2 && inputs.key.rank() == q.rank() && inputs.value.rank() == q.rank(),
        "attention: query, key and value must have the same number of dims, at least 2, got "
        "shapes ",
        q.shape, ", ", inputs.key.shape, " and ", inputs.value.shape);
    SAMEBITS_CHECK(0 <= inputs.dropout && inputs.dropout <= 1,
                   "attention: dropout_p must lie in [0, 1], got ", inputs.dropout);
    leading_ = q.shape.drop_back(2);
    const int64_t keys = inputs.key.size(-2);
    SAMEBITS_CHECK(keys <= kMaxKeys, "attention: there can be at most ", kMaxKeys, " keys, got ",
                   keys);
    in_.query = with_dense_rows(call, q);
    in_.key =
        with_dense_rows(call, call.floating("key", inputs.key, with(leading_, keys, q.size(-1))));
    in_.value = with_dense_rows(
        call, call.floating("value", inputs.value, with(leading_, keys, inputs.value.size(-1))));
    if (inputs.bias) {
      SAMEBITS_CHECK(Call::broadcast(inputs.bias->shape, scores_shape()) == scores_shape(),
                     "attention: attn_mask must broadcast to ", scores_shape(), ", got ",
                     inputs.bias->shape);
      SAMEBITS_CHECK_AS(kType, inputs.bias->dtype == call.dtype(), "attention: attn_mask must be ",
                        call.dtype(), " as the scores are, got ", inputs.bias->dtype);
      in_.bias =
          with_dense_rows(call, call.operand("attn_mask", *inputs.bias).expand(scores_shape()));
    }
  }

  const Attention& inputs() const { return in_; }
  Dims scores_shape() const { return with(leading_, in_.query.size(-2), in_.key.size(-2)); }
  Dims result_shape() const { return with(leading_, in_.query.size(-2), in_.value.size(-1)); }
  bool is_empty() const { return numel(scores_shape()) == 0; }

  // Moves to the next run, if there is one.
  bool next() {
    start_ += count_;
    count_ = smaller(kRun, in_.query.size(-2) - start_);
    keys_ = in_.causal ? smaller(in_.key.size(-2), start_ + count_) : in_.key.size(-2);
    return count_ > 0;
  }
  int64_t start() const { return start_; }

  // The part of a tensor that belongs to this run's queries, or to the keys that they can see.
  TensorView of_queries(const TensorView& view) const { return view.narrow(-2, start_, count_); }
  TensorView of_keys(const TensorView& view) const { return view.narrow(-2, 0, keys_); }

  // Memory for a row for each query of any run.
  TensorView take_rows(int64_t size) const {
    return call_.scratch(with(leading_, smaller(kRun, in_.query.size(-2)), size));
  }

  // Memory for a number for each query and key of any run, and its shape in this one.
  void* take_matrix() const { return take_rows(in_.key.size(-2)).data; }
  TensorView matrix(void* memory) const {
    return {memory, call_.dtype(), with(leading_, count_, keys_), call_.device()};
  }

  // The product of each of this run's rows of `left` with each visible row of `right`.
  void multiply(const TensorView& left, const TensorView& right, void* out) const {
    const TensorView a = of_queries(left);
    call_.run(MatmulJob{.dtype = call_.dtype(),
                        .m = count_,
                        .n = keys_,
                        .k = a.size(-1),
                        .a = {a.data, a.stride(-2), 1},
                        .b = {right.data, 1, right.stride(-2)},
                        .out = out,
                        .out_stride = keys_,
                        .batch = numel(leading_),
                        .a_batch = leading_layout(a, 2),
                        .b_batch = leading_layout(right, 2),
                        .operands = storage_of(call_.storage())});
  }

  void weigh(void* weights) const {
    multiply(in_.query, in_.key, weights);
    AttentionRowsJob job = rows_job(weights);
    job.visible = in_.causal ? start_ + 1 : keys_;
    job.scale = in_.scale;
    if (in_.bias) {
      const TensorView bias = of_queries(*in_.bias);
      job.bias = {bias.data, leading_layout(bias, 1)};
    }
    call_.run(job);
  }

  void differentiate(const void* weights, void* grads) const {
    AttentionRowsJob job = rows_job(grads);
    job.weights = weights;
    call_.run(job);
  }

  // A skipped element stays so, since its factor is never negative.
  void drop(void* values) const {
    if (in_.dropout == 0) return;
    const RandomKey key = {in_.random.seed, in_.random.stream + start_ / kRun};
    dropout(call_.context(), key, matrix(values), in_.dropout, matrix(values));
  }

  // out = weights right, for an `out` that is some rows of a row-major tensor.
  void apply(const TensorView& weights, const TensorView& right, const TensorView& out) const {
    if (out.numel() == 0) return;
    call_.run(SkippingProductJob{.dtype = call_.dtype(),
                                 .batch = numel(leading_),
                                 .m = out.size(-2),
                                 .n = out.size(-1),
                                 .k = weights.size(-1),
                                 .a = {weights.data, weights.stride(-2), weights.stride(-1)},
                                 .b = {right.data, leading_layout(right, 2)},
                                 .b_stride = right.stride(-2),
                                 .b_storage = storage_of(call_.storage()),
                                 .out = out.data,
                                 .out_rows = out.rank() > 2 ? out.stride(-3) / out.size(-1) : 0});
  }

 private:
  AttentionRowsJob rows_job(void* values) const {
    return {.dtype = call_.dtype(),
            .batch = numel(leading_),
            .queries = count_,
            .keys = keys_,
            .values = values};
  }

  Call& call_;
  Attention in_;
  Dims leading_;
  int64_t start_ = 0;
  int64_t count_ = 0;
  int64_t keys_ = 0;
};

// A gradient that each run adds a leaf to, in the order of numerics/dot.h.
class SumOverRuns {
 public:
  SumOverRuns(Call& call, const Runs& runs, const TensorView& total)
      : call_(call), runs_(runs), total_(total), group_(total) {
    if (runs.inputs().query.size(-2) > kRun) leaf_ = call.scratch(total.shape);
  }

  // Adds weights^T right, which covers the visible keys. No later run sees fewer.
  void add(const TensorView& weights, const TensorView& right) {
    const int64_t start = runs_.start();
    if (start == numerics::kGroup) group_ = call_.scratch(total_.shape);
    const bool opens = start % numerics::kGroup == 0;
    const TensorView& to = opens ? group_ : leaf_;
    if (weights.size(-1) < to.size(-2)) call_.zero(to);
    runs_.apply(weights.transpose(-1, -2), runs_.of_queries(right), runs_.of_keys(to));
    if (!opens) map_into<numerics::Add>(call_, group_, group_, leaf_);
    const int64_t end = start + weights.size(-2);
    const bool closes = end % numerics::kGroup == 0 || end == runs_.inputs().query.size(-2);
    if (closes && start >= numerics::kGroup) map_into<numerics::Add>(call_, total_, total_, group_);
  }

 private:
  Call& call_;
  const Runs& runs_;
  TensorView total_;
  TensorView group_;
  TensorView leaf_;
};

}  // namespace

Tensor attention(Context& context, const Attention& inputs) {
  Call call(context, "attention");
  Runs runs(call, inputs);
  Tensor result = call.empty(runs.result_shape());
  if (runs.is_empty()) {
    call.zero(result);
    return result;
  }
  void* const weights = runs.take_matrix();
  const bool rounds = result.dtype != call.dtype();
  const TensorView sums = rounds ? runs.take_rows(result.size(-1)) : TensorView();
  while (runs.next()) {
    runs.weigh(weights);
    runs.drop(weights);
    const TensorView rows = runs.of_queries(result);
    const TensorView wide = rounds ? sums.narrow(-2, 0, rows.size(-2)) : rows;
    runs.apply(runs.matrix(weights), runs.inputs().value, wide);
    if (rounds) call.convert(wide, rows);
  }
  return result;
}

AttentionGradients attention_backward(Context& context, const TensorView& grad,
                                      const Attention& inputs, bool for_bias) {
  Call call(context, "attention_backward");
  Runs runs(call, inputs);
  const Attention& in = runs.inputs();
  const TensorView g = with_dense_rows(call, call.floating("grad", grad, runs.result_shape()));
  AttentionGradients d = {call.empty(in.query.shape), call.empty(in.key.shape),
                          call.empty(in.value.shape),
                          for_bias ? call.empty(runs.scores_shape(), call.dtype()) : Tensor()};
  if (for_bias) call.zero(d.bias);
  if (runs.is_empty()) {
    for (const Tensor* each : {&d.query, &d.key, &d.value}) call.zero(*each);
    return d;
  }

  void* const weights = runs.take_matrix();
  void* const grads = runs.take_matrix();
  const auto sums_of = [&](const TensorView& gradient) {
    return gradient.dtype == call.dtype() ? gradient : call.scratch(gradient.shape);
  };
  const TensorView of_query = sums_of(d.query);
  const TensorView of_key = sums_of(d.key);
  const TensorView of_value = sums_of(d.value);
  SumOverRuns keys(call, runs, of_key);
  SumOverRuns values(call, runs, of_value);
  while (runs.next()) {
    runs.weigh(weights);
    runs.multiply(g, in.value, grads);
    runs.drop(grads);
    runs.differentiate(weights, grads);
    runs.drop(weights);
    const TensorView scores = runs.matrix(grads);
    values.add(runs.matrix(weights), g);
    keys.add(scores, in.query);
    runs.apply(scores, in.key, runs.of_queries(of_query));
    if (for_bias) call.copy(scores, runs.of_queries(d.bias).narrow(-1, 0, scores.size(-1)));
  }
  map_into<numerics::Multiply>(call, d.query, of_query, in.scale);
  map_into<numerics::Multiply>(call, d.key, of_key, in.scale);
  if (of_value.dtype != d.value.dtype) call.convert(of_value, d.value);
  return d;
}

void declare_attention(Primitives& all) {
  static constexpr auto kKey = [](Optional key) {
    return key ? read_key("attention", *key) : RandomKey();
  };
  const std::string inputs =
      "Tensor query, Tensor key, Tensor value, Tensor? attn_mask, bool is_causal, float scale, "
      "float dropout_p, Tensor? random_key";
  all.declare(
      {"_attention(" + inputs + ") -> Tensor", "new(query, query.shape[:-1] + value.shape[-1:])"},
      +[](Context& context, View query, View key, View value, Optional bias, bool causal,
          double scale, double dropout, Optional random) {
        return attention(context, {query, key, value, bias, causal, scale, dropout, kKey(random)});
      });
  all.declare(
      {"_attention_backward(Tensor grad, " + inputs +
           ", bool for_mask) -> (Tensor, Tensor, Tensor, Tensor)",
       "scores = query.shape[:-1] + key.shape[-2:-1]; new(query), new(key), new(value), new(query, "
       "scores, arithmetic(query)) if for_mask else None"},
      +[](Context& context, View grad, View query, View key, View value, Optional bias, bool causal,
          double scale, double dropout, Optional random, bool for_bias) {
        const auto d = attention_backward(
            context, grad, {query, key, value, bias, causal, scale, dropout, kKey(random)},
            for_bias);
        return pack(d.query, d.key, d.value, d.bias);
      });
}

}  // namespace samebits
