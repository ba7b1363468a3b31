// A random key as an argument of a primitive: two int64 on the CPU, the seed and the stream.
#pragma once

#include <cstring>

#include "samebits/ops/random.h"

namespace samebits {

inline RandomKey read_key(const char* name, const TensorView& key) {
  SAMEBITS_CHECK(key.dtype == DType::kInt64 && key.shape == Dims{2} && !key.device.is_cuda() &&
                     key.data != nullptr,
                 name, ": key must be two int64 on the CPU, got ", key.dtype, " of shape ",
                 key.shape, " on ", key.device);
  RandomKey words;
  std::memcpy(&words.seed, key.data, sizeof(words.seed));
  std::memcpy(&words.stream, key.select(0, 1).data, sizeof(words.stream));
  return words;
}

}  // namespace samebits
