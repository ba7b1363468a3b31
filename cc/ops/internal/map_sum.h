// The sums of a program of map_text.h, as one step of an operator.
#pragma once

#include <string_view>
#include <vector>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/map_operands.h"
#include "samebits/ops/internal/reduction.h"

namespace samebits {

// False only if no element of a bool tensor is true. It serves to skip work that would change
// nothing. A GPU is not waited for, so there the answer is always true.
bool may_hold_true(Call& call, const TensorView& flags);

// The sums or the means of a program's result, which is never held whole. With `wanted`, a bool
// tensor of the result's shape, those that are not wanted are zero.
Tensor sum_of_program(Call& call, std::string_view program, DType default_dtype,
                      std::vector<Operand> given, const Dims& dims, bool keepdim, bool mean = false,
                      const OptionalView& wanted = {});

// `reduce_into` for an input in half precision, which is widened a piece at a time.
void reduce_half_into(Call& call, int reduction, const TensorView& input, const ReducedDims& dims,
                      const TensorView& out);

}  // namespace samebits
