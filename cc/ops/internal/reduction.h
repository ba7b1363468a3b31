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

// `reduction` is an index into numerics::Reductions. `out` is row-major.
void reduce_into(Call& call, int reduction, const TensorView& input, const ReducedDims& dims,
                 const TensorView& out);

template <class Reduction = numerics::Sum>
void reduce_into(Call& call, const TensorView& input, const ReducedDims& dims,
                 const TensorView& out) {
  reduce_into(call, numerics::Reductions::index_of<Reduction>(), input, dims, out);
}

}  // namespace samebits
