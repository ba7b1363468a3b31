// The operations of a program that move data, of any dtype and with every bit kept. Each checks its
// arguments, so that no view reaches beyond the one that it was made from. A result without an
// owner is a view of `input`.
#pragma once

#include <cstdint>
#include <string_view>

#include "samebits/ops/internal/primitive.h"

namespace samebits::program {

// A view if the strides allow one, and otherwise a copy.
Tensor reshape(Context& context, View input, const Dims& shape);

Tensor permute(Context& context, View input, const Dims& dims);
Tensor expand(Context& context, View input, const Dims& shape);
Tensor slice(Context& context, View input, int64_t dim, int64_t start, int64_t length,
             int64_t step);

// Windows of `size` elements of a dim, `step` apart. Their elements are a new last dim.
Tensor unfold(Context& context, View input, int64_t dim, int64_t size, int64_t step);

// The same bytes as another dtype. If its size differs, the last dim changes to fit.
Tensor bitcast(Context& context, View input, std::string_view dtype);

// The input, with `source` in the place of a slice. `out` is absent, or is the input.
Tensor put(Context& context, View input, View source, int64_t dim, int64_t start, int64_t step,
           Optional out);

Tensor concatenate(Context& context, int64_t dim, View a, Optional b, Optional c, Optional d,
                   Optional e, Optional f, Optional g, Optional h);

// Throws unless it has each of the dims once.
void check_order(const char* name, const Dims& order, int rank);

// The strides that make a shape dense, with its dims in this order from the outermost.
Dims strides_in_order(const Dims& shape, const Dims& order);

// Whether a view has these strides, in the dims where a stride counts.
bool has_strides(View view, const Dims& strides);

// Whether the elements fill their memory, in some order of the dims.
bool is_dense(View view);

}  // namespace samebits::program
