#include "samebits/kernels/map.h"

#include <algorithm>
#include <bit>

namespace samebits {

void MapJob::assign_registers() {
  for (int i = 0; i < value_count; ++i) {
    values[i].last_use = i;
    for (int j = 0; j < values[i].arity; ++j) values[values[i].arguments[j]].last_use = i;
  }
  for (int i = 0; i < tensor_count; ++i) {
    if (tensors[i].is_output) values[tensors[i].value].last_use = kMaxValues;
  }
  uint32_t taken = 0;
  registers = 0;
  for (int i = 0; i < value_count; ++i) {
    Value& value = values[i];
    if (value.kind == Kind::kNumber) continue;
    for (int j = 0; j < value.arity; ++j) {
      const Value& argument = values[value.arguments[j]];
      if (argument.kind != Kind::kNumber && argument.last_use == i) taken &= ~(1U << argument.home);
    }
    value.home = std::countr_one(taken);
    SAMEBITS_CHECK(value.home < kMaxRegisters, "map: a program can hold at most ", kMaxRegisters,
                   " values at once");
    if (value.last_use > i) taken |= 1U << value.home;
    registers = std::max(registers, value.home + 1);
  }
}

}  // namespace samebits
