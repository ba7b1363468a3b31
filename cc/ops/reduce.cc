#include "samebits/ops/reduce.h"

#include <cmath>
#include <limits>
#include <string>

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/map_sum.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"
#include "samebits/ops/internal/row_call.h"

namespace samebits {
namespace {

template <class Reduction = numerics::Sum>
Tensor sum_or_mean(Call& call, const TensorView& input, const Dims& dims, bool keepdim,
                   bool divide) {
  call.allow_half();
  const TensorView x = call.floating("input", input);
  const ReducedDims reduced(call, x.shape, dims);
  Tensor result = call.result(reduced.result_shape(keepdim));
  const TensorView totals = divide ? for_totals(call, result) : result;
  reduce_into<Reduction>(call, x, reduced, totals);
  if (divide)
    map_into<numerics::Divide>(call, result, totals, static_cast<double>(reduced.terms()));
  return call.finish(std::move(result));
}

// Which sums of powers have overflowed, or may have lost digits to underflow.
TensorView out_of_range(Call& call, const TensorView& totals, int64_t terms) {
  using numerics::Less;
  const double smallest = totals.dtype == DType::kFloat32 ? numerics::kSmallestNormal<float>
                                                          : numerics::kSmallestNormal<double>;
  const TensorView flags = call.scratch(totals.shape, DType::kBool);
  Map map(call, totals.dtype, flags.shape, flags.strides);
  const Map::Value total = map.value(totals);
  map.store(map.apply<numerics::Add>(
                map.apply<numerics::Equal>(total, std::numeric_limits<double>::infinity()),
                map.apply<Less>(total, static_cast<double>(terms) * smallest)),
            flags);
  map.run();
  return flags;
}

Tensor two_norm(Call& call, const TensorView& x, const ReducedDims& reduced, bool keepdim) {
  Tensor result = call.empty(reduced.result_shape(keepdim));
  if (x.numel() == 0) {
    call.zero(result);
    return result;
  }
  const TensorView totals = call.scratch(result.shape);
  reduce_into<numerics::SumOfSquares>(call, x, reduced, totals);
  TensorView rows = x;
  for (int dim = 0, kept = 0; dim < x.rank(); ++dim) {
    if (reduced.has(dim)) continue;
    for (int place = dim; place > kept; --place) rows = rows.transpose(place - 1, place);
    ++kept;
  }
  const bool needs_copy = !rows.is_contiguous() || is_half(rows.dtype);
  if (needs_copy && !may_hold_true(call, out_of_range(call, totals, reduced.terms()))) {
    map_into<numerics::Sqrt>(call, result, totals);
    return result;
  }
  rows = call.contiguous(rows);
  const TensorView norms = for_totals(call, result);
  run_rows(call, {result.numel(), reduced.terms(), 1}, [&]<class T>(T, Pieces& piece) {
    return numerics::RootOfSquares<T>{piece.read<T>(rows), piece.by_row<T>(totals),
                                      piece.by_row<T>(norms)};
  });
  if (norms.data != result.data) call.convert(norms, result);
  return result;
}

// A row whose powers leave the range is summed again, as fractions of its largest magnitude.
Tensor other_norm(Call& call, const TensorView& x, double p, const Dims& dims, bool keepdim) {
  using numerics::MagnitudePower;
  const ReducedDims reduced(call, x.shape, dims);
  const std::string in = "in " + std::string(info(call.dtype()).name) + "; ";
  Tensor result =
      sum_of_program(call, in + "magnitude_power $0 $1; store %0;", x.dtype, {x, p}, dims, keepdim);
  const TensorView norms = result.reshape(reduced.result_shape(/*keepdim=*/true));
  const TensorView wrong = out_of_range(call, norms, reduced.terms());
  map_into<MagnitudePower>(call, norms, norms, 1 / p);
  if (!may_hold_true(call, wrong)) return result;

  const TensorView tops = call.scratch(norms.shape);
  reduce_into<numerics::LargestMagnitude>(call, x, reduced, tops);
  const Tensor totals = sum_of_program(call, in + "divide $0 $1; magnitude_power %0 $2; store %1;",
                                       x.dtype, {x, tops, p}, dims, /*keepdim=*/true);
  Map map(call, x.dtype, norms.shape, norms.strides);
  const Map::Value total = map.value(totals);
  const Map::Value right =
      map.apply<numerics::Multiply>(tops, map.apply<MagnitudePower>(total, 1 / p));
  // The total is NaN if the largest magnitude is zero or infinite, and the norm was then right.
  const Map::Value corrects =
      map.apply<numerics::Multiply>(wrong, map.apply<numerics::Equal>(total, total));
  map.store(map.apply<numerics::Where>(corrects, right, norms), norms);
  map.run();
  return result;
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
  call.allow_half();
  SAMEBITS_CHECK(p > 0, "norm: the order must be positive, got ", p);
  const TensorView x = call.floating("input", input);
  const ReducedDims reduced(call, x.shape, dims);
  if (p == 2) return two_norm(call, x, reduced, keepdim);
  if (p != 1 && !std::isinf(p)) return call.rounded(other_norm(call, x, p, dims, keepdim));
  Tensor result = call.empty(reduced.result_shape(keepdim));
  if (p == 1) {
    reduce_into<numerics::SumOfMagnitudes>(call, x, reduced, result);
  } else {
    reduce_into<numerics::LargestMagnitude>(call, x, reduced, result);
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
