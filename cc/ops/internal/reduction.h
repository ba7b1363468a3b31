// Reducing some dims of a tensor, as one step of an operator.
#pragma once

#include <cstdint>

#include "samebits/numerics/sum.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

// Which dims of a shape are reduced: `dims`, or all if there are none.
class ReducedDims {
 public:
  ReducedDims(const Call& call, const Dims& shape, const Dims& dims = {});

  bool has(int dim) const { return (mask_ >> dim & 1) != 0; }
  int64_t terms() const { return terms_; }  // Of each result.
  Dims result_shape(bool keepdim) const;

 private:
  Dims shape_;
  uint32_t mask_ = 0;
  int64_t terms_ = 1;
};

// The reduction that joins the results of a reduction's blocks.
int reduction_of_blocks(int reduction);

// Where to keep totals that have a step to come: the result itself, unless it would round them.
inline TensorView for_totals(Call& call, const TensorView& result) {
  return is_half(result.dtype) ? call.scratch(result.shape, DType::kFloat32) : result;
}

// `reduction` is an index into numerics::Reductions. `out` is row-major. Either tensor may be in
// half precision, and the other then too or in float32.
void reduce_into(Call& call, int reduction, const TensorView& input, const ReducedDims& dims,
                 const TensorView& out);

template <class Reduction = numerics::Sum>
void reduce_into(Call& call, const TensorView& input, const ReducedDims& dims,
                 const TensorView& out) {
  reduce_into(call, numerics::Reductions::index_of<Reduction>(), input, dims, out);
}

}  // namespace samebits
