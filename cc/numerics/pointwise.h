// The elementwise formulas. Each takes its tensor inputs, then its scalars.
#pragma once

#include <utility>

#include "samebits/numerics/erf.h"
#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

template <int Inputs, int Scalars = 0>
struct Pointwise {
  static constexpr int kInputs = Inputs;
  static constexpr int kScalars = Scalars;
};

struct Fill : Pointwise<0, 1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V value) {
    return value;
  }
};

struct Add : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a + b;
  }
};

struct Exp : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return exp(x);
  }
};

struct Expm1 : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return expm1(x);
  }
};

struct Tanh : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return tanh(x);
  }
};

struct Sigmoid : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sigmoid(x);
  }
};

struct Elu : Pointwise<1, 1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x, V alpha) {
    return elu(x, alpha);
  }
};

struct Log : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return log(x);
  }
};

struct Erf : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return erf(x);
  }
};

struct Sqrt : Pointwise<1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sqrt(x);
  }
};

struct MagnitudePower : Pointwise<1, 1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x, V p) {
    return magnitude_power(x, p);
  }
};

struct Divide : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a / b;
  }
};

struct DivideBy : Pointwise<1, 1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V x, V divisor) {
    return x / divisor;
  }
};

// The factor that brings a norm down to a limit.
struct ClipScale : Pointwise<1, 2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V norm, V limit, V guard) {
    return at_most(limit / (norm + guard), V(1));
  }
};

struct Multiply : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a * b;
  }
};

// From the input, since y + 1 has lost its digits where x is very negative.
struct Expm1Backward : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    return grad * exp(x);
  }
};

struct TanhBackward : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V y) {
    return grad * tanh_slope(y);
  }
};

struct SigmoidBackward : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V y) {
    return grad * sigmoid_slope(y);
  }
};

struct EluBackward : Pointwise<2, 1> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x, V alpha) {
    return select(x > V(0), grad, grad * (alpha * exp(x)));
  }
};

struct ErfBackward : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    return grad * erf_slope(x);
  }
};

struct SqrtBackward : Pointwise<2> {
  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V y) {
    return grad / (y + y);
  }
};

using PointwiseFormulas =
    TypeList<Fill, Add, Multiply, Divide, DivideBy, Exp, Expm1, Tanh, Sigmoid, Elu, Log, Erf, Sqrt,
             MagnitudePower, ClipScale, Expm1Backward, TanhBackward, SigmoidBackward, EluBackward,
             ErfBackward, SqrtBackward>;

template <class Formula, class V, int... Index>
SAMEBITS_INLINE V evaluate(const V* arguments, std::integer_sequence<int, Index...>) {
  return canonical(Formula::apply(arguments[Index]...));
}

// The value that a kernel stores, given the formula's inputs and scalars in one array.
template <class Formula, class V>
SAMEBITS_INLINE V evaluate(const V* arguments) {
  return evaluate<Formula>(arguments,
                           std::make_integer_sequence<int, Formula::kInputs + Formula::kScalars>());
}

}  // namespace samebits::numerics
