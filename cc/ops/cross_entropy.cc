#include "samebits/ops/cross_entropy.h"

#include <algorithm>

#include "samebits/kernels/embedding.h"
#include "samebits/ops/internal/indices.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"
#include "samebits/ops/internal/row_call.h"

namespace samebits {
namespace {

TensorView classes_last(TensorView view) {
  for (int dim = 1; dim + 1 < view.rank(); ++dim) view = view.transpose(dim, dim + 1);
  return view;
}

// The checked arguments that both passes share, as contiguous rows of classes.
class Loss {
 public:
  Loss(Call& call, const TensorView& input, const TensorView& target,
       const CrossEntropyOptions& options)
      : call_(call), smoothing_(options.label_smoothing) {
    call.allow_half();
    SAMEBITS_CHECK(0 <= smoothing_ && smoothing_ <= 1, call.name(),
                   ": label_smoothing must lie in [0, 1], got ", smoothing_);
    SAMEBITS_CHECK(input.rank() > 0 && input.size(input.rank() > 1 ? 1 : 0) > 0, call.name(),
                   ": input must have shape (C,) or (N, C, ...) with C > 0, got ", input.shape);
    logits_ = call.contiguous(classes_last(call.floating("input", input)));
    weight_ = optional_dense(call, "weight", options.weight, {logits_.size(-1)});
    if (info(target.dtype).kind == DTypeKind::kFloat) {
      SAMEBITS_CHECK(options.ignore_index < 0, call.name(),
                     ": ignore_index needs a target of class indices, not of probabilities");
      probabilities_ = call.contiguous(classes_last(call.floating("target", target, input.shape)));
      counted_ = numel(shape());
      return;
    }
    call.check_shape("target", target, shape());
    const TensorView places =
        resolve_indices(call, "target", target, logits_.size(-1), options.ignore_index);
    const std::span<const int64_t> classes = on_host(call, places);
    counted_ = std::ssize(classes) - std::ranges::count(classes, -1);
    classes_ = places.data_as<int64_t>();
  }

  const TensorView& logits() const { return logits_; }
  Dims shape() const { return logits_.shape.drop_back(1); }  // Of the unreduced loss.
  RowShape rows() const { return {numel(shape()), logits_.size(-1), 1}; }
  bool has_probabilities() const { return probabilities_.has_value(); }

  template <class T>
  numerics::Targets<T> targets(Pieces& piece) const {
    return {classes_ != nullptr ? classes_ + piece.first() : nullptr, piece.read<T>(probabilities_),
            elements<T>(weight_), static_cast<T>(1 - smoothing_),
            static_cast<T>(smoothing_ / static_cast<double>(logits_.size(-1)))};
  }

  // Divides one number by what the mean divides by.
  void average(const TensorView& from, const TensorView& to) const {
    if (!weight_ || probabilities_ || counted_ == 0) {
      return map_into<numerics::Divide>(call_, to, from, static_cast<double>(counted_));
    }
    const TensorView weights = call_.scratch(shape());
    const TensorView total = call_.scratch({});
    call_.run(LookUpJob{
        call_.dtype(), weights.numel(), 1, classes_, {weight_->data, 1, 1}, weights.data});
    reduce_into(call_, weights, ReducedDims(call_, weights.shape), total);
    map_into<numerics::Divide>(call_, to, from, total);
  }

 private:
  Call& call_;
  double smoothing_;
  TensorView logits_;
  OptionalView weight_;
  OptionalView probabilities_;
  const int64_t* classes_ = nullptr;
  int64_t counted_ = 0;
};

}  // namespace

Tensor cross_entropy(Context& context, const TensorView& input, const TensorView& target,
                     const CrossEntropyOptions& options) {
  Call call(context, "cross_entropy");
  const Loss loss(call, input, target, options);
  const bool reduced = options.reduction != LossReduction::kNone;
  Tensor result = call.empty(reduced ? Dims{} : loss.shape(), call.dtype());
  const TensorView losses = reduced ? call.scratch(loss.shape()) : TensorView(result);
  run_rows(call, loss.rows(), [&]<class T>(T, Pieces& piece) {
    return numerics::CrossEntropy<T>{piece.read<T>(loss.logits()), loss.targets<T>(piece),
                                     piece.by_row<T>(losses)};
  });
  if (reduced) reduce_into(call, losses, ReducedDims(call, losses.shape), result);
  if (options.reduction == LossReduction::kMean) loss.average(result, result);
  return call.rounded(std::move(result));
}

CrossEntropyGradients cross_entropy_backward(Context& context, const TensorView& grad,
                                             const TensorView& input, const TensorView& target,
                                             const CrossEntropyOptions& options, bool for_target) {
  Call call(context, "cross_entropy_backward");
  const Loss loss(call, input, target, options);
  SAMEBITS_CHECK(!for_target || loss.has_probabilities(),
                 "cross_entropy_backward: class indices have no gradient");
  const bool reduced = options.reduction != LossReduction::kNone;
  TensorView g = call.contiguous(call.wide("grad", grad, reduced ? Dims{} : loss.shape()));
  if (options.reduction == LossReduction::kMean) {
    const TensorView each = call.scratch({});
    loss.average(g, each);
    g = each;
  }

  CrossEntropyGradients d = {call.empty(input.shape),
                             for_target ? call.empty(input.shape) : Tensor()};
  const auto rows_for = [&](const TensorView& result) {
    return classes_last(result).is_contiguous() ? result
                                                : call.scratch(loss.logits().shape, result.dtype);
  };
  const TensorView dx = rows_for(d.input);
  const OptionalView dt = for_target ? rows_for(d.target) : OptionalView();
  run_rows(call, loss.rows(), [&]<class T>(T, Pieces& piece) {
    return numerics::CrossEntropyBackward<T>{reduced ? g.data_as<T>() : piece.by_row<T>(g),
                                             reduced ? 0 : 1,
                                             piece.read<T>(loss.logits()),
                                             loss.targets<T>(piece),
                                             piece.write<T>(dx),
                                             piece.write<T>(dt)};
  });
  if (dx.data != d.input.data) call.copy(dx, classes_last(d.input));
  if (dt && dt->data != d.target.data) call.copy(*dt, classes_last(d.target));
  return d;
}

namespace {

LossReduction parse_reduction(std::string_view name) {
  if (name == "none") return LossReduction::kNone;
  if (name == "sum") return LossReduction::kSum;
  SAMEBITS_CHECK(name == "mean", "cross_entropy: reduction must be 'none', 'mean' or 'sum', got '",
                 name, "'");
  return LossReduction::kMean;
}

}  // namespace

void declare_cross_entropy(Primitives& all) {
  const std::string loss =
      "Tensor input, Tensor target, Tensor? weight, int ignore_index, str reduction, float "
      "label_smoothing";
  all.declare(
      {"cross_entropy(" + loss + ") -> Tensor",
       "new(input, input.shape[:-1][:1] + input.shape[2:] if reduction == 'none' else [])"},
      +[](Context& context, View input, View target, Optional weight, int64_t ignored,
          std::string_view reduction, double smoothing) {
        return cross_entropy(context, input, target,
                             {weight, ignored, parse_reduction(reduction), smoothing});
      });
  all.declare(
      {"cross_entropy_backward(Tensor grad, " + loss + ", bool for_target) -> (Tensor, Tensor)",
       "new(input), new(input) if for_target else None"},
      +[](Context& context, View grad, View input, View target, Optional weight, int64_t ignored,
          std::string_view reduction, double smoothing, bool for_target) {
        const auto d = cross_entropy_backward(
            context, grad, input, target, {weight, ignored, parse_reduction(reduction), smoothing},
            for_target);
        return pack(d.input, d.target);
      });
}

}  // namespace samebits
