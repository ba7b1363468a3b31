#include "samebits/ops/reduce.h"

#include <cmath>

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"

namespace samebits {
namespace {

template <class Reduction = numerics::Sum>
Tensor sum_or_mean(Call& call, const TensorView& input, const Dims& dims, bool keepdim,
                   bool divide) {
  const TensorView x = call.floating("input", input);
  const ReducedDims reduced(call, x.shape, dims);
  Tensor result = call.result(reduced.result_shape(keepdim));
  reduce_into<Reduction>(call, x, reduced, result);
  if (divide)
    map_into<numerics::Divide>(call, result, result, static_cast<double>(reduced.terms()));
  return call.finish(std::move(result));
}

}  // namespace

Tensor sum(Context& context, const TensorView& input, const Dims& dims, bool keepdim,
           const OptionalView& out) {
  Call call(context, "sum", out);
  return sum_or_mean(call, input, dims, keepdim, /*divide=*/false);
}

Tensor mean(Context& context, const TensorView& input, const Dims& dims, bool keepdim,
            const OptionalView& out) {
  Call call(context, "mean", out);
  return sum_or_mean(call, input, dims, keepdim, /*divide=*/true);
}

Tensor norm(Context& context, const TensorView& input, double p, const Dims& dims, bool keepdim) {
  Call call(context, "norm");
  SAMEBITS_CHECK(p > 0, "norm: the order must be positive, got ", p);
  const TensorView x = call.floating("input", input);
  const ReducedDims reduced(call, x.shape, dims);
  Tensor result = call.empty(reduced.result_shape(keepdim));
  if (p == 1) {
    reduce_into<numerics::SumOfMagnitudes>(call, x, reduced, result);
  } else if (p == 2) {
    reduce_into<numerics::SumOfSquares>(call, x, reduced, result);
    map_into<numerics::Sqrt>(call, result, result);
  } else if (std::isinf(p)) {
    reduce_into<numerics::LargestMagnitude>(call, x, reduced, result);
  } else {
    const TensorView powers = call.scratch(x.shape);
    map_into<numerics::MagnitudePower>(call, powers, x, p);
    reduce_into(call, powers, reduced, result);
    map_into<numerics::MagnitudePower>(call, result, result, 1 / p);
  }
  return result;
}

void declare_reductions(Primitives& all) {
  const std::string parameters = "(Tensor input, int[] dim, bool keepdim, Tensor? out) -> Tensor";
  const std::string reduced = "new(input, reduced(input.shape, dim, keepdim))";
  all.declare({"sum" + parameters, reduced}, sum);
  all.declare(
      {"_nansum" + parameters, reduced},
      +[](Context& context, View input, const Dims& dims, bool keepdim, Optional out) {
        Call call(context, "nansum", out);
        return sum_or_mean<numerics::SumOfNumbers>(call, input, dims, keepdim, /*divide=*/false);
      });
  all.declare({"mean" + parameters, reduced}, mean);
  all.declare({"norm(Tensor input, float p, int[] dim, bool keepdim) -> Tensor", reduced}, norm);
}

}  // namespace samebits
