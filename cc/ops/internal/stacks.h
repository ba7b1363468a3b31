// What the fronts of linear algebra share. A stack here is a view of shape (matrices, rows,
// columns).
#pragma once

#include <cstdint>

#include "samebits/kernels/teams.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

// A view, as whichever kind of argument a step takes it for.
struct StepArgument {
  template <class T>
  operator numerics::Stack<T>() const {
    return {static_cast<T*>(view.data), view.stride(0), view.stride(1), view.stride(2)};
  }
  template <class T>
  operator T*() const {
    return static_cast<T*>(view.data);
  }

  const TensorView& view;
};

inline StepArgument as(const TensorView& view) { return {view}; }

// Runs the step that make(T{}) returns for the call's dtype.
template <class Make>
void run_step(Call& call, const Teams& teams, const Make& make) {
  if (teams.count() == 0) return;
  visit_floating(call.dtype(), [&](auto zero) {
    const auto step = make(zero);
    call.run(TeamJob{TeamStep(step), teams});
  });
}

// Each checks an argument of shape (..., rows, columns). The second also wants it square.
TensorView matrices(Call& call, const char* argument, const TensorView& view);
TensorView square_matrices(Call& call, const char* argument, const TensorView& view);

// The batch dims of such an argument, and then some sizes.
Dims batched(const TensorView& matrices, const Dims& sizes);

// With its batch dims as one. It is a copy in scratch only if they do not merge.
TensorView stacked(Call& call, const TensorView& matrices);

// A copy in scratch, as a stack with contiguous rows.
TensorView working_copy(Call& call, const TensorView& matrices);

// Whichever of those two gives contiguous rows.
inline TensorView with_contiguous_rows(Call& call, const TensorView& matrices) {
  return matrices.stride(-1) == 1 ? stacked(call, matrices) : working_copy(call, matrices);
}

// A stack in scratch, whose rows are contiguous and fall on different sets of a cache.
TensorView spaced(Call& call, int64_t count, int64_t rows, int64_t columns);

// A result with the batch dims of `like`, whose columns are contiguous, as LAPACK has them.
Tensor by_columns(const Call& call, const TensorView& like, int64_t rows, int64_t columns);

// A result of one int32 zero for each matrix.
Tensor cleared_info(Call& call, const TensorView& matrices);

// Views of a stack.
TensorView part(const TensorView& stack, Range rows, Range columns);
TensorView diagonal_of(const TensorView& stack);  // As one row.
TensorView flipped(const TensorView& view, int dim);
inline TensorView turned(const TensorView& view) { return view.transpose(-1, -2); }

// out = a b, on stacks. The matrices of `out` follow each other, and its rows are contiguous.
void multiply_stacks(Call& call, const TensorView& a, const TensorView& b, const TensorView& out);

}  // namespace samebits
