// One step of each optimizer. A step holds its own arguments, and updates the elements that `at`
// stands for, which is as in rows.h.
#pragma once

#include <cstdint>

#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// base^exponent by squaring, from the exponent's lowest bit up.
SAMEBITS_INLINE double integer_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

// The gradient to descend, with any L2 penalty in it.
template <class T>
struct Descent {
  template <class At, class V>
  SAMEBITS_INLINE V operator()(At at, V p) const {
    const V g = maximize ? -at.load(grad) : at.load(grad);
    return penalty != 0 ? fma(at(penalty), p, g) : g;
  }

  const T* grad;
  T penalty;
  bool maximize;
};

template <class T>
struct SgdStep {
  template <class At>
  SAMEBITS_INLINE void operator()(At at) const {
    const auto p = at.load(param);
    auto g = descent(at, p);
    if (buffer != nullptr) {
      const auto b = first ? g : fma(at(undamped), g, at(momentum) * at.load(buffer));
      at.store(canonical(b), buffer);
      g = nesterov ? fma(at(momentum), b, g) : b;
    }
    at.store(canonical(fma(at(-lr), g, p)), param);
  }

  Descent<T> descent;
  T* param;
  T* buffer;  // Or null, without momentum.
  T lr;
  T momentum;
  T undamped;  // 1 - dampening.
  bool nesterov;
  bool first;  // Whether the buffer is new, and holds nothing yet.
};

template <class T>
struct AdamStep {
  template <class At>
  SAMEBITS_INLINE void operator()(At at) const {
    const auto p = at.load(param);
    const auto g = descent(at, p);
    const auto m = fma(at(rest1), g - at.load(mean), at.load(mean));
    auto v = fma(at(rest2) * g, g, at(beta2) * at.load(square));
    at.store(canonical(m), mean);
    at.store(canonical(v), square);
    if (largest_square != nullptr) {
      const auto largest = at.load(largest_square);
      v = select(v > largest, v, select(v == v, largest, v));  // NOLINT(misc-redundant-expression)
      at.store(canonical(v), largest_square);
    }
    const auto direction = m / fma(sqrt(v), at(root_scale), at(eps));
    at.store(canonical(fma(at(-step_size), direction, p * at(kept))), param);
  }

  Descent<T> descent;
  T* param;
  T* mean;
  T* square;
  T* largest_square;  // Or null, without AMSGrad.
  T rest1;            // 1 - beta1.
  T beta2;
  T rest2;       // 1 - beta2.
  T root_scale;  // 1 / sqrt(1 - beta2^step).
  T eps;
  T step_size;  // lr / (1 - beta1^step).
  T kept;       // 1 - lr * weight_decay if the decay is decoupled, or else 1.
};

}  // namespace samebits::numerics
