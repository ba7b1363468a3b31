// The activations of transformers, and their derivatives from the input.
#pragma once

#include "samebits/numerics/erf.h"
#include "samebits/numerics/exponential.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {

namespace detail {

// The probability that a standard normal value lies below x.
template <class V>
SAMEBITS_INLINE V normal_share(V x) {
  return fma(erf(over_root_two(x)), V(0.5F), V(0.5F));
}

// 2 sqrt(2 / pi) (1 + 0.044715 square).
template <class V>
SAMEBITS_INLINE V gelu_factor(V square) {
  return fma(square, constant<V>(0x1.2444f2p-4F, 0x1.2444f2a4d8b4bp-4),
             constant<V>(0x1.988454p0F, 0x1.9884533d43651p0));
}

}  // namespace detail

struct Gelu : Pointwise<1> {
  static constexpr const char* kName = "gelu";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return x * detail::normal_share(x);
  }
};

struct GeluBackward : Pointwise<2> {
  static constexpr const char* kName = "gelu_backward";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    using namespace detail;
    const V slope = erf_slope(over_root_two(x));
    return grad * fma(V(0.5F) * over_root_two(x), slope, normal_share(x));
  }
};

// (1 + tanh u) / 2 is sigmoid 2u, which keeps its digits where x is negative.
struct GeluTanh : Pointwise<1> {
  static constexpr const char* kName = "gelu_tanh";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return x * sigmoid(x * detail::gelu_factor(x * x));
  }
};

struct GeluTanhBackward : Pointwise<2> {
  static constexpr const char* kName = "gelu_tanh_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    using namespace detail;
    // The slope is 0 or 1 long before, and the cube must not overflow.
    const V near = at_most(at_least(x, V(-64)), V(64));
    const V square = near * near;
    const V share = sigmoid(near * gelu_factor(square));
    return grad * fma(near * gelu_factor(V(3) * square), sigmoid_slope(share), share);
  }
};

struct Silu : Pointwise<1> {
  static constexpr const char* kName = "silu";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return x * sigmoid(x);
  }
};

struct SiluBackward : Pointwise<2> {
  static constexpr const char* kName = "silu_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    const V share = sigmoid(x);
    return grad * fma(x, sigmoid_slope(share), share);
  }
};

// A NaN in x lets the gradient through.
struct ThresholdBackward : Pointwise<3> {
  static constexpr const char* kName = "threshold_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x, V threshold) {
    return select(x < threshold, V(0), select(x == threshold, V(0), grad));
  }
};

}  // namespace samebits::numerics
