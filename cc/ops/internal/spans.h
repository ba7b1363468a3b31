// Which sources each coordinate of a pooled or resampled dim has.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "samebits/core/dtype.h"
#include "samebits/kernels/window.h"

namespace samebits {

// As a span holds it.
inline int32_t weight_offset(size_t count) {
  SAMEBITS_CHECK(count >> 31 == 0, "_resample: an image needs more than 2^31 weights");
  return static_cast<int32_t>(count);
}

// Those of one dim. Every size is in [1, 2^31).
struct Spans {
  // Whether each coordinate has itself alone as its source, with no weight and no divisor.
  bool is_identity() const;

  // For the gradient: the coordinates that have each source, ascending, with the same weights.
  Spans transposed() const;

  int64_t sources = 1;
  int64_t step = 1;
  int64_t transposed_step = 1;
  std::vector<Span> each;
  std::vector<double> weights = {};  // Which are exact in the dtype that they were made for.
};

struct Sliding {
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

// Padding is no source. It counts towards the extent if `counts_padding`.
Spans sliding_spans(int64_t sources, int64_t results, const Sliding& window, bool counts_padding);

// Result i has the sources that overlap the i-th of `results` equal parts.
Spans adaptive_spans(int64_t sources, int64_t results);

enum class Filter : uint8_t {
  kNearest,
  kNearestExact,
  kLinear,
  kCubic,
  // These widen with the scale when they shrink an image, and so keep it from aliasing.
  kSmoothLinear,
  kSmoothCubic,
  kSmoothLanczos,
};

struct Resampling {
  Filter filter;
  bool align_corners;
  std::optional<double> factor;  // Results for each source, if not the ratio of the sizes.
};

// Coordinates and weights are computed in `dtype`, as in torch. The nearest filters take float32.
Spans resampling_spans(int64_t sources, int64_t results, const Resampling& how, DType dtype);

}  // namespace samebits
