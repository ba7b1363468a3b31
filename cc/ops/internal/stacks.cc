#include "samebits/ops/internal/stacks.h"

#include <utility>

#include "samebits/kernels/matmul.h"

namespace samebits {

TensorView matrices(Call& call, const char* argument, const TensorView& view) {
  SAMEBITS_CHECK(view.rank() >= 2, call.name(), ": ", argument,
                 " must have at least 2 dims, got shape ", view.shape);
  // Pivots are int32, with room for a loop to step past the end.
  SAMEBITS_CHECK(larger(view.size(-1), view.size(-2)) <= int64_t{1} << 30, call.name(), ": ",
                 argument, " can have at most 2^30 rows and columns, got shape ", view.shape);
  return call.floating(argument, view);
}

TensorView square_matrices(Call& call, const char* argument, const TensorView& view) {
  const TensorView checked = matrices(call, argument, view);
  SAMEBITS_CHECK(view.size(-1) == view.size(-2), call.name(), ": ", argument,
                 " must hold square matrices, got shape ", view.shape);
  return checked;
}

Dims batched(const TensorView& matrices, const Dims& sizes) {
  Dims shape = matrices.shape.drop_back(2);
  for (const int64_t size : sizes) shape.push_back(size);
  return shape;
}

TensorView stacked(Call& call, const TensorView& matrices) {
  const Layout batch = leading_layout(matrices, 2);
  if (batch.rank > 1 && matrices.numel() > 0) return working_copy(call, matrices);
  return {matrices.data,
          matrices.dtype,
          {numel(batched(matrices, {})), matrices.size(-2), matrices.size(-1)},
          {batch.strides[0], matrices.stride(-2), matrices.stride(-1)},
          matrices.device};
}

TensorView working_copy(Call& call, const TensorView& matrices) {
  const TensorView copy = call.scratch(matrices.shape, matrices.dtype);
  call.copy(matrices, copy);
  return copy.reshape({numel(batched(matrices, {})), matrices.size(-2), matrices.size(-1)});
}

TensorView spaced(Call& call, int64_t count, int64_t rows, int64_t columns) {
  const int64_t line = 64 / size_of(call.dtype());
  const int64_t stride = columns < 4 * line ? columns : (ceil_div(columns, line) | 1) * line;
  return call.scratch({count, rows, stride}).narrow(2, 0, columns);
}

Tensor by_columns(const Call& call, const TensorView& like, int64_t rows, int64_t columns) {
  Dims strides = contiguous_strides(batched(like, {columns, rows}));
  std::swap(strides[-1], strides[-2]);
  return call.empty(batched(like, {rows, columns}), strides, call.dtype());
}

Tensor cleared_info(Call& call, const TensorView& matrices) {
  Tensor info = call.empty(batched(matrices, {}), DType::kInt32);
  call.zero(info);
  return info;
}

TensorView part(const TensorView& stack, Range rows, Range columns) {
  return stack.narrow(1, rows.begin, rows.size()).narrow(2, columns.begin, columns.size());
}

TensorView diagonal_of(const TensorView& stack) {
  TensorView row = stack;
  row.shape = {stack.size(0), 1, smaller(stack.size(1), stack.size(2))};
  row.strides[2] += stack.stride(1);
  return row;
}

TensorView flipped(const TensorView& view, int dim) {
  if (view.numel() == 0) return view;
  TensorView reversed = view;
  reversed.data = view.narrow(dim, view.size(dim) - 1, 1).data;
  reversed.strides[dim] = -view.stride(dim);
  return reversed;
}

void multiply_stacks(Call& call, const TensorView& a, const TensorView& b, const TensorView& out) {
  if (out.numel() == 0) return;
  // The kernels are quicker on one row than on one column.
  if (out.size(2) == 1 && out.size(1) > 1 && out.stride(1) == 1) {
    return multiply_stacks(call, turned(b), turned(a), out.reshape({out.size(0), 1, out.size(1)}));
  }
  call.run(MatmulJob{.dtype = out.dtype,
                     .m = out.size(1),
                     .n = out.size(2),
                     .k = a.size(2),
                     .a = {a.data, a.stride(1), a.stride(2)},
                     .b = {b.data, b.stride(1), b.stride(2)},
                     .out = out.data,
                     .out_stride = out.stride(1),
                     .batch = out.size(0),
                     .a_batch = leading_layout(a, 2),
                     .b_batch = leading_layout(b, 2)});
}

}  // namespace samebits
