// The operands of a map program, with torch's rules for their promotion and the results' layout.
#pragma once

#include <optional>
#include <span>

#include "samebits/ops/internal/map.h"
#include "samebits/ops/operator.h"

namespace samebits {

class MapOperands {
 public:
  static constexpr int kMost = 8;

  // They broadcast, and must outlive the object. A CPU tensor of no dims goes with any device.
  // Without a `dtype`, it is the widest floating one among the tensors that have dims, or else
  // among those that have none, or else the `fallback`. The two half types make float32.
  MapOperands(Call& call, std::span<Operand> operands, std::optional<DType> dtype, DType fallback);

  DType dtype() const { return arithmetic_of(storage_); }
  DType storage() const { return storage_; }  // That of a result.
  const Dims& shape() const { return shape_; }
  std::span<const Operand> all() const { return operands_; }

  // Those that torch gives a new result: dense, with the dims in the order of the operands' memory.
  Dims strides() const;

 private:
  std::span<Operand> operands_;
  DType storage_;
  Dims shape_;
};

// Gives each operand a value, and returns those.
std::span<const Map::Value> add_operands(std::span<const Operand> operands, Map& map,
                                         Map::Value* values);

}  // namespace samebits
