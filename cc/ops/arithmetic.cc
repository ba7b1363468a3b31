#include "samebits/ops/arithmetic.h"

#include "samebits/ops/internal/broadcast_map.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/conversion.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/unary.h"

namespace samebits {
namespace {

template <class Formula>
Tensor binary(Context& context, const char* name, const TensorView& input, const TensorView& other,
              const OptionalView& out) {
  const Operand operands[] = {input, other};
  return broadcast_map(context, name, numerics::PointwiseFormulas::index_of<Formula>(), operands,
                       out);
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
  return convert(
      call,
      input.dtype == DType::kInt64 ? call.operand("input", input) : call.floating("input", input),
      dtype);
}

namespace {

// Either operand may be a number.
template <class Formula>
void declare_binary(Primitives& all, const char* name) {
  static const char* const kName = name;
  all.declare(
      {name + std::string("(Tensor input, Tensor other, Tensor? out) -> Tensor"),
       "new(input, broadcast(input.shape, other.shape))"},
      +[](Context& context, const Operand& input, const Operand& other, Optional out) {
        const Operand operands[] = {input, other};
        return broadcast_map(context, kName, numerics::PointwiseFormulas::index_of<Formula>(),
                             operands, out);
      });
}

}  // namespace

void declare_arithmetic(Primitives& all) {
  declare_binary<numerics::Add>(all, "add");
  declare_binary<numerics::Multiply>(all, "multiply");
  declare_binary<numerics::Divide>(all, "divide");
  all.declare({"divide_by_count(Tensor input, SymInt count, Tensor? out) -> Tensor", "new(input)"},
              divide_by_count);
  all.declare({"clip_scale(Tensor norm, float limit, float guard) -> Tensor", "new(norm)"},
              clip_scale);
  all.declare(
      {"cast(Tensor input, str dtype) -> Tensor", "new(input, input.shape, dtype)"},
      +[](Context& context, View input, std::string_view dtype) {
        return cast(context, input, parse_dtype(dtype));
      });
}

}  // namespace samebits
