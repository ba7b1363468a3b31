// Random numbers of any floating dtype, from Philox4x32-10. An element depends only on the key, the
// dtype and its row-major position. `out` is as in elementwise.h.
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

// Names one draw. Different keys give independent numbers.
struct RandomKey {
  uint64_t seed = 0;
  uint64_t stream = 0;
};

// Hands out the keys of one seed in turn, as Python's samebits.Generator does. To save or restore
// its state, copy it.
struct Generator {
  RandomKey next() { return {seed, draws++}; }

  uint64_t seed = 0;
  uint64_t draws = 0;
};

struct UniformDistribution {
  double low = 0;
  double high = 1;  // Never reached, unless it equals `low`.
};

// Truncated to [low, high].
struct NormalDistribution {
  double mean = 0;
  double deviation = 1;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

SAMEBITS_API Tensor rand(Context& context, RandomKey key, const Dims& shape,
                         const UniformDistribution& distribution = {},
                         DType dtype = DType::kFloat32, Device device = {},
                         const OptionalView& out = {});

SAMEBITS_API Tensor randn(Context& context, RandomKey key, const Dims& shape,
                          const NormalDistribution& distribution = {},
                          DType dtype = DType::kFloat32, Device device = {},
                          const OptionalView& out = {});

// Multiplies an element by 0 where rand's would be below `p`, and by 1 / (1 - p) elsewhere. Given
// the result's gradient and the same key, it returns the input's.
SAMEBITS_API Tensor dropout(Context& context, RandomKey key, const TensorView& input, double p,
                            const OptionalView& out = {});

}  // namespace samebits
