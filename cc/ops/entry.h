// What the entries of the operator list share.
#pragma once

#include <utility>

#include "samebits/ops/operator.h"

namespace samebits {

using View = const TensorView&;
using Optional = const OptionalView&;

// Several results, with None for each that is undefined.
template <class... Tensors>
Values pack(Tensors... tensors) {
  Values values;
  values.reserve(sizeof...(tensors));
  ((tensors.defined() ? values.emplace_back(std::move(tensors)) : values.emplace_back()), ...);
  return values;
}

}  // namespace samebits
