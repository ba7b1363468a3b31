// Short programs of elementwise formulas, over tensors of any real dtype and any strides.
//
// A program computes in float32 or float64. It converts as it loads and stores, as
// numerics/elements.h has it. Each step rounds as its formula does alone, so joining formulas into
// one program never changes a bit.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"

namespace samebits {

// A value is an input, a number or the result of a step. It is known by its index in `values`.
struct MapJob {
  static constexpr int kMaxTensors = 10;  // Inputs and outputs together.
  static constexpr int kMaxNumbers = 32;
  static constexpr int kMaxValues = 96;
  static constexpr int kMaxArguments = 3;
  static constexpr int kMaxRegisters = 12;

  enum class Kind : uint8_t { kInput, kNumber, kStep };

  struct Value {
    Kind kind;
    uint8_t index;  // In `tensors`, in `numbers`, or in numerics::PointwiseFormulas.
    uint8_t arity;
    uint8_t arguments[kMaxArguments];  // Earlier values.
    uint8_t last_use;                  // The last value that reads it, or kMaxValues for an output.
    // Its register, unless it is a number. A step may be given that of one of its arguments.
    uint8_t home;
  };

  struct Operand {
    Strided memory;
    DType dtype;
    uint8_t value;  // Which it gives, or which it is given.
    bool is_output;
  };

  // Fills in `last_use`, `home` and `registers`. Throws if too many values are needed at once.
  void assign_registers();

  DType dtype = DType::kFloat32;
  // It reads the inputs' row-major positions from `first`, and writes the outputs' from 0. An
  // output may be one of the inputs, and otherwise overlaps nothing.
  int64_t first = 0;
  int64_t count = 0;
  int value_count = 0;
  int tensor_count = 0;
  int number_count = 0;
  int registers = 0;
  // Only the leading ones are set, since clearing the rest would show in the time of a tiny call.
  Value values[kMaxValues];
  double numbers[kMaxNumbers];  // They are rounded to the dtype before use.
  union {
    Operand tensors[kMaxTensors];
  };

  MapJob() {}  // NOLINT(modernize-use-equals-default): that would be deleted, for the union.
};
SAMEBITS_DECLARE_JOB(MapJob);

}  // namespace samebits
