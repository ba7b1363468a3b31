// A program's work on sizes and on integer tensors, which the eager mode leaves to Python and
// torch. It is done on the host, as the checks of indices are, so on a GPU it waits for the stream.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "samebits/ops/internal/primitive.h"

namespace samebits::program {

int64_t size(Context& context, View input, int64_t dim);

// A formula of one or two numbers. Integers give an integer, but for "divide" and "sqrt". So do a
// comparison and "floor".
Value number(Context& context, std::string_view formula, Scalar a, std::optional<Scalar> b);

// Throws the message if `condition` is zero.
Values require(Context& context, int64_t condition, std::string_view message);

// A formula of tensors that broadcast. It computes in int64 with wrapping, and wraps to `dtype`.
Tensor integer(Context& context, std::string_view formula, std::string_view dtype, View a,
               Optional b);

// Folds a formula along the last dim, to int64: the total, or each running one. The total of no
// terms is 1 for "multiply", and otherwise 0.
Tensor integer_fold(Context& context, std::string_view formula, View input, bool running);

}  // namespace samebits::program
