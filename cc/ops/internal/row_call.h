// Running a formula of numerics/rows.h, as one step of an operator.
#pragma once

#include <algorithm>

#include "samebits/kernels/rows.h"
#include "samebits/numerics/sum.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/pieces.h"

namespace samebits {

// The elements of a contiguous view, or null if there is none.
template <class T>
T* elements(const OptionalView& view) {
  return view ? static_cast<T*>(view->data) : nullptr;
}

// An optional parameter or statistic, checked, contiguous and of the arithmetic's dtype.
inline OptionalView optional_dense(Call& call, const char* argument, const OptionalView& view,
                                   const Dims& shape) {
  if (!view) return std::nullopt;
  return call.contiguous(call.wide(argument, *view, shape));
}

// The rows of a row-major tensor that lie along a dim.
inline RowShape along(const Call& call, const Dims& shape, int64_t dim) {
  const int wrapped = wrap_dim(call.name(), dim, std::max(shape.size(), 1));
  if (shape.empty() || numel(shape) == 0) return {numel(shape), 1, 1};
  const int64_t outer = numel(shape.drop_back(shape.size() - wrapped));
  return {outer, shape[wrapped], numel(shape) / (outer * shape[wrapped])};
}

// Runs the formula make(T{}, piece) on each row, unless they hold nothing.
template <class Make>
void run_rows(Call& call, const RowShape& shape, const Make& make) {
  if (shape.outer == 0 || shape.size == 0 || shape.inner == 0) return;
  SAMEBITS_CHECK(shape.size <= numerics::kMaxRowSize, call.name(), ": a row can have at most ",
                 numerics::kMaxRowSize, " elements, got ", shape.size);
  for (Pieces piece(call, shape); piece.next();) {
    visit_floating(call.dtype(), [&](auto zero) {
      const auto formula = make(zero, piece);
      call.run(RowJob{RowFormula(formula), piece.shape()});
    });
  }
}

}  // namespace samebits
