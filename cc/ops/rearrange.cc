#include "samebits/ops/rearrange.h"

#include <algorithm>

#include "samebits/kernels/move.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

// Where a dim of `size` > 0 that was read from `start` is read from after a further shift.
int64_t shifted(int64_t start, int64_t shift, int64_t size) {
  return (start + size - shift % size) % size;
}

}  // namespace

Tensor flip(Context& context, const TensorView& input, const Dims& dims) {
  Call call(context, "flip");
  TensorView from = call.operand("input", input);
  const bool empty = from.numel() == 0;
  bool seen[kMaxRank] = {};
  for (const int64_t given : dims) {
    const int dim = wrap_dim("flip", given, std::max(from.rank(), 1));
    SAMEBITS_CHECK(!seen[dim], "flip: dim ", dim, " appears more than once in dims ", dims);
    seen[dim] = true;
    if (empty || from.rank() == 0) continue;
    from.data = static_cast<char*>(from.data) +
                (from.size(dim) - 1) * from.stride(dim) * size_of(from.dtype);
    from.strides[dim] = -from.stride(dim);
  }
  Tensor result = call.empty(from.shape, from.dtype);
  if (!empty) call.run(MoveJob(from, result));
  return result;
}

Tensor roll(Context& context, const TensorView& input, const Dims& shifts, const Dims& dims) {
  Call call(context, "roll");
  const TensorView from = call.operand("input", input);
  SAMEBITS_CHECK(shifts.size() == std::max(dims.size(), 1),
                 "roll: shifts must hold one shift for each dim, or just one if there are no dims, "
                 "got shifts ",
                 shifts, " and dims ", dims);
  const int64_t count = from.numel();
  Dims starts = from.shape;
  std::ranges::fill(starts, 0);
  for (int i = 0; i < dims.size(); ++i) {
    const int dim = wrap_dim("roll", dims[i], std::max(from.rank(), 1));
    if (count > 1) starts[dim] = shifted(starts[dim], shifts[i], from.size(dim));
  }
  Tensor result = call.empty(from.shape, from.dtype);
  if (count == 0) return result;
  if (!dims.empty()) {
    call.run(MoveJob(from, result, starts));
    return result;
  }
  const Layout layout(from.shape, from.strides);
  const TensorView flat = layout.rank == 1 ? TensorView(from.data, from.dtype, {count},
                                                        {layout.strides[0]}, from.device)
                                           : call.contiguous(from).reshape({count});
  call.run(MoveJob(flat, result.reshape({count}), {shifted(0, shifts[0], count)}));
  return result;
}

void declare_rearrangements(Primitives& all) {
  all.declare({"flip(Tensor input, int[] dims) -> Tensor", "new(input)", /*any_dtype=*/true}, flip);
  all.declare({"roll(Tensor input, SymInt[] shifts, int[] dims) -> Tensor", "new(input)",
               /*any_dtype=*/true},
              roll);
}

}  // namespace samebits
