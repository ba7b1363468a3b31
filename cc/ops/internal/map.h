// Building and running a program of kernels/map.h, as one step of an operator.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <utility>

#include "samebits/kernels/map.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/pointwise.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

//   Map map(call, DType::kFloat32, shape, strides);
//   map.store(map.apply<numerics::Add>(map.apply<numerics::Exp>(x), 1.0), result);
//   map.run();
class Map {
 public:
  struct Value {
    uint8_t index;
  };

  // Every tensor broadcasts to `shape`, which is walked in the order of the memory that has these
  // `strides`. The shape must outlive the object. For half precision, the arithmetic is float32.
  Map(Call& call, DType dtype, const Dims& shape, const Dims& strides);

  // A value for a tensor of any real dtype, or for a number.
  Value value(const TensorView& input);
  Value value(double number);
  static Value value(Value given) { return given; }

  // `formula` is an index into numerics::PointwiseFormulas.
  Value apply(int formula, std::span<const Value> arguments);

  template <class Formula, class... Arguments>
    requires(sizeof...(Arguments) == Formula::kInputs)
  Value apply(const Arguments&... arguments) {
    const Value values[] = {value(arguments)...};
    return apply(numerics::PointwiseFormulas::index_of<Formula>(), values);
  }

  void store(Value value, const TensorView& output);

  void run() { run({0, count_}); }
  // Reads only some positions of the walk, and writes the outputs from their start.
  void run(Range positions);

 private:
  Value add(MapJob::Kind kind, int index);
  void add_tensor(const TensorView& view, Value value, bool is_output);

  Call& call_;
  const Dims& shape_;
  int64_t count_;
  int8_t order_[kMaxRank];  // Outermost first.
  MapJob job_;
};

// out = Formula(arguments...), each of which is a tensor or a number.
template <class Formula, class... Arguments>
void map_into(Call& call, const TensorView& out, const Arguments&... arguments) {
  Map map(call, out.dtype, out.shape, out.strides);
  map.store(map.apply<Formula>(arguments...), out);
  map.run();
}

// The whole of an operator that applies a formula to one tensor and some numbers.
template <class Formula, class... Numbers>
Tensor unary(Context& context, const char* name, const TensorView& input, const OptionalView& out,
             Numbers... numbers) {
  Call call(context, name, out);
  call.allow_in_place();
  call.allow_half();
  const TensorView x = call.floating("input", input);
  Tensor result = call.result(x.shape);
  map_into<Formula>(call, result, x, static_cast<double>(numbers)...);
  return call.finish(std::move(result));
}

}  // namespace samebits
