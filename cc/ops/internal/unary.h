// The whole of an operator that applies a formula to each element of one tensor.
#pragma once

#include <utility>

#include "samebits/ops/internal/call.h"

namespace samebits {

template <class Formula, class... Scalars>
Tensor unary(Context& context, const char* name, const TensorView& input, const OptionalView& out,
             Scalars... scalars) {
  Call call(context, name, out);
  call.allow_in_place();
  const TensorView x = call.floating("input", input);
  Tensor result = call.result(x.shape);
  call.map<Formula>(result, {x}, {static_cast<double>(scalars)...});
  return call.finish(std::move(result));
}

}  // namespace samebits
