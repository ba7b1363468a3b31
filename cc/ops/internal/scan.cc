// Running sums and products.
#include "samebits/kernels/scan.h"

#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"
#include "samebits/ops/internal/row_call.h"

namespace samebits {
namespace {

Tensor scan(Context& context, View input, int64_t dim, bool product) {
  Call call(context, product ? "cumprod" : "cumsum");
  const RowShape rows = along(call, input.shape, dim);
  const TensorView x = call.contiguous(call.floating("input", input));
  Tensor result = call.empty(x.shape);
  if (x.numel() > 0)
    call.run(ScanJob{x.dtype, product, rows.outer, rows.size, rows.inner, x.data, result.data});
  return result;
}

Tensor product(Context& context, View input, int64_t dim, bool keepdim) {
  Call call(context, "prod");
  const TensorView x = call.contiguous(call.floating("input", input));
  const ReducedDims reduced(call, x.shape, {dim});
  Tensor result = call.empty(reduced.result_shape(keepdim));
  const RowShape rows = x.numel() > 0 ? along(call, x.shape, dim) : RowShape{result.numel(), 0, 1};
  if (result.numel() > 0) {
    call.run(ScanJob{x.dtype, true, rows.outer, rows.size, rows.inner, x.data, result.data,
                     /*only_last=*/true});
  }
  return result;
}

}  // namespace

void declare_scan(Primitives& all) {
  all.declare({"_scan(Tensor input, int dim, bool product) -> Tensor", "new(input)"}, scan);
  all.declare({"_product(Tensor input, int dim, bool keepdim) -> Tensor",
               "new(input, reduced(input.shape, [dim], keepdim))"},
              product);
}

}  // namespace samebits
