#include "samebits/ops/internal/map.h"

#include <cstdlib>
#include <new>

namespace samebits {

Map::Map(Call& call, DType dtype, const Dims& shape, const Dims& strides)
    : call_(call), shape_(shape), count_(numel(shape)) {
  job_.dtype = arithmetic_of(dtype);
  for (int dim = 0; dim < shape.size(); ++dim) {
    int place = dim;
    for (; place > 0 && std::abs(strides[order_[place - 1]]) < std::abs(strides[dim]); --place) {
      order_[place] = order_[place - 1];
    }
    order_[place] = static_cast<int8_t>(dim);
  }
}

Map::Value Map::add(MapJob::Kind kind, int index) {
  SAMEBITS_CHECK(job_.value_count < MapJob::kMaxValues, call_.name(),
                 ": a program can have at most ", MapJob::kMaxValues, " values");
  job_.values[job_.value_count] = {kind, static_cast<uint8_t>(index), 0, {}, 0, 0};
  return {static_cast<uint8_t>(job_.value_count++)};
}

void Map::add_tensor(const TensorView& view, Value value, bool is_output) {
  SAMEBITS_CHECK(job_.tensor_count < MapJob::kMaxTensors, call_.name(),
                 ": a program can have at most ", MapJob::kMaxTensors, " tensors");
  SAMEBITS_CHECK_AS(kType, info(view.dtype).kind != DTypeKind::kComplex, call_.name(),
                    ": an operand must be real, got ", view.dtype);
  auto* const tensor = new (&job_.tensors[job_.tensor_count++])
      MapJob::Operand{{view.data, {}}, view.dtype, value.index, is_output};
  for (int place = shape_.size() - 1; place >= 0; --place) {
    const int dim = order_[place] - shape_.size();
    const bool is_broadcast = -dim > view.rank() || view.size(dim) == 1;
    tensor->memory.layout.add_outer(shape_[dim], is_broadcast ? 0 : view.stride(dim));
  }
}

Map::Value Map::value(const TensorView& input) {
  const Value value = add(MapJob::Kind::kInput, job_.tensor_count);
  add_tensor(input, value, /*is_output=*/false);
  return value;
}

Map::Value Map::value(double number) {
  SAMEBITS_CHECK(job_.number_count < MapJob::kMaxNumbers, call_.name(),
                 ": a program can have at most ", MapJob::kMaxNumbers, " numbers");
  job_.numbers[job_.number_count] = number;
  return add(MapJob::Kind::kNumber, job_.number_count++);
}

Map::Value Map::apply(int formula, std::span<const Value> arguments) {
  const Value value = add(MapJob::Kind::kStep, formula);
  MapJob::Value& step = job_.values[value.index];
  for (const Value argument : arguments) step.arguments[step.arity++] = argument.index;
  return value;
}

void Map::store(Value value, const TensorView& output) {
  add_tensor(output, value, /*is_output=*/true);
}

void Map::run(Range positions) {
  job_.assign_registers();
  job_.first = positions.begin;
  job_.count = positions.size();
  if (job_.count > 0) call_.run(job_);
}

}  // namespace samebits
