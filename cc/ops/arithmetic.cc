#include "samebits/ops/arithmetic.h"

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/map_operands.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

// One operand may be a number. The tensors have one dtype and one device.
template <class Formula>
Tensor binary(Context& context, const Operand& input, const Operand& other,
              const OptionalView& out) {
  Call call(context, Formula::kName, out);
  call.allow_in_place();
  call.allow_half();
  Operand given[] = {input, other};
  SAMEBITS_CHECK_AS(kType, input.index() == 0 || other.index() == 0, call.name(),
                    ": input must be a tensor or an array, got a number");
  for (Operand& each : given) {
    if (auto* const view = std::get_if<TensorView>(&each))
      *view = call.floating(&each == given ? "input" : "other", *view);
  }
  Tensor result = call.result(MapOperands(call, given, call.dtype(), call.dtype()).shape());
  Map map(call, result.dtype, result.shape, result.strides);
  Map::Value values[2];
  add_operands(given, map, values);
  map.store(map.apply<Formula>(values[0], values[1]), result);
  map.run();
  return call.finish(std::move(result));
}

}  // namespace

Tensor add(Context& context, const TensorView& input, const TensorView& other,
           const OptionalView& out) {
  return binary<numerics::Add>(context, input, other, out);
}

Tensor multiply(Context& context, const TensorView& input, const TensorView& other,
                const OptionalView& out) {
  return binary<numerics::Multiply>(context, input, other, out);
}

Tensor divide(Context& context, const TensorView& input, const TensorView& other,
              const OptionalView& out) {
  return binary<numerics::Divide>(context, input, other, out);
}

Tensor divide_by_count(Context& context, const TensorView& input, int64_t count,
                       const OptionalView& out) {
  return unary<numerics::Divide>(context, "divide_by_count", input, out, count);
}

Tensor clip_scale(Context& context, const TensorView& norm, double limit, double guard) {
  using namespace numerics;
  Call call(context, "clip_scale");
  call.allow_half();
  const TensorView x = call.floating("input", norm);
  Tensor result = call.empty(x.shape);
  Map map(call, x.dtype, result.shape, result.strides);
  map.store(map.apply<Minimum>(map.apply<Divide>(limit, map.apply<Add>(x, guard)), 1.0), result);
  map.run();
  return result;
}

Tensor cast(Context& context, const TensorView& input, DType dtype) {
  Call call(context, "cast");
  call.allow_half();
  call.set_storage(dtype);  // Which checks it.
  const TensorView x =
      input.dtype == DType::kInt64 ? call.operand("input", input) : call.floating("input", input);
  Tensor result = call.empty(x.shape, dtype);
  const bool float32_would_round = is_half(dtype) && size_of(x.dtype) == 8;
  Map map(call, float32_would_round ? DType::kFloat64 : dtype, result.shape, result.strides);
  // Within one dtype too, every NaN becomes the one that arithmetic stores.
  map.store(x.dtype == dtype ? map.apply<numerics::Multiply>(x, 1.0) : map.value(x), result);
  map.run();
  return result;
}

void declare_arithmetic(Primitives& all) {
  const std::string operands = "(Tensor input, Tensor other, Tensor? out) -> Tensor";
  const std::string broadcast = "new(input, broadcast(input.shape, other.shape))";
  all.declare({"add" + operands, broadcast}, binary<numerics::Add>);
  all.declare({"multiply" + operands, broadcast}, binary<numerics::Multiply>);
  all.declare({"divide" + operands, broadcast}, binary<numerics::Divide>);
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
