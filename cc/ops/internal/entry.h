// What the entries of the operator list share.
#pragma once

#include <cstring>
#include <utility>

#include "samebits/ops/operator.h"
#include "samebits/ops/random.h"

namespace samebits {

using View = const TensorView&;
using Optional = const OptionalView&;

// A random key is a tensor of two int64 on the CPU: the seed and the stream.
inline RandomKey read_key(const char* name, View key) {
  SAMEBITS_CHECK(key.dtype == DType::kInt64 && key.shape == Dims{2} && !key.device.is_cuda() &&
                     key.data != nullptr,
                 name, ": key must be two int64 on the CPU, got ", key.dtype, " of shape ",
                 key.shape, " on ", key.device);
  RandomKey words;
  std::memcpy(&words.seed, key.data, sizeof(words.seed));
  std::memcpy(&words.stream, key.select(0, 1).data, sizeof(words.stream));
  return words;
}

// Several results, with None for each that is undefined.
template <class... Tensors>
Values pack(Tensors... tensors) {
  Values values;
  values.reserve(sizeof...(tensors));
  ((tensors.defined() ? values.emplace_back(std::move(tensors)) : values.emplace_back()), ...);
  return values;
}

}  // namespace samebits
