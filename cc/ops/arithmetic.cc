#include "samebits/ops/arithmetic.h"

#include "samebits/kernels/cast.h"
#include "samebits/ops/call.h"
#include "samebits/ops/unary.h"

namespace samebits {
namespace {

template <class Formula>
Tensor binary(Context& context, const char* name, const TensorView& input, const TensorView& other,
              const OptionalView& out) {
  Call call(context, name, out);
  call.allow_in_place();
  const TensorView a = call.floating("input", input);
  const TensorView b = call.floating("other", other);
  const std::optional<Dims> shape = Call::broadcast(a.shape, b.shape);
  SAMEBITS_CHECK(shape.has_value(), name, ": the shapes of input ", a.shape, " and other ", b.shape,
                 " do not broadcast");
  Tensor result = call.result(*shape);
  call.map<Formula>(result, {a.expand(*shape), b.expand(*shape)});
  return call.finish(std::move(result));
}

}  // namespace

Tensor add(Context& context, const TensorView& input, const TensorView& other,
           const OptionalView& out) {
  return binary<numerics::Add>(context, "add", input, other, out);
}

Tensor multiply(Context& context, const TensorView& input, const TensorView& other,
                const OptionalView& out) {
  return binary<numerics::Multiply>(context, "multiply", input, other, out);
}

Tensor divide(Context& context, const TensorView& input, const TensorView& other,
              const OptionalView& out) {
  return binary<numerics::Divide>(context, "divide", input, other, out);
}

Tensor divide_by_count(Context& context, const TensorView& input, int64_t count,
                       const OptionalView& out) {
  return unary<numerics::DivideBy>(context, "divide_by_count", input, out, count);
}

Tensor clip_scale(Context& context, const TensorView& norm, double limit, double guard) {
  return unary<numerics::ClipScale>(context, "clip_scale", norm, {}, limit, guard);
}

Tensor cast(Context& context, const TensorView& input, DType dtype) {
  Call call(context, "cast");
  SAMEBITS_CHECK_AS(kType, dtype == DType::kFloat32 || dtype == DType::kFloat64,
                    "cast: dtype must be float32 or float64, got ", dtype);
  const TensorView x = call.contiguous(
      input.dtype == DType::kInt64 ? call.operand("input", input) : call.floating("input", input));
  Tensor result = call.empty(x.shape, dtype);
  if (x.numel() > 0) call.run(CastJob{x.dtype, dtype, x.numel(), x.data, result.data});
  return result;
}

}  // namespace samebits
