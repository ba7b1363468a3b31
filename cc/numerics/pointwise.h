// The elementary functions and their derivatives as elementwise formulas, and the list of all.
#pragma once

#include "samebits/numerics/activations.h"
#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/erf.h"
#include "samebits/numerics/exponential.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/power.h"
#include "samebits/numerics/trigonometry.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

struct Exp : Pointwise<1> {
  static constexpr const char* kName = "exp";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return exp(x);
  }
};

struct Expm1 : Pointwise<1> {
  static constexpr const char* kName = "expm1";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return expm1(x);
  }
};

struct Tanh : Pointwise<1> {
  static constexpr const char* kName = "tanh";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return tanh(x);
  }
};

struct Sigmoid : Pointwise<1> {
  static constexpr const char* kName = "sigmoid";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sigmoid(x);
  }
};

struct Elu : Pointwise<2> {
  static constexpr const char* kName = "elu";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V alpha) {
    return elu(x, alpha);
  }
};

struct Log : Pointwise<1> {
  static constexpr const char* kName = "log";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return log(x);
  }
};

struct Erf : Pointwise<1> {
  static constexpr const char* kName = "erf";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return erf(x);
  }
};

struct Log1p : Pointwise<1> {
  static constexpr const char* kName = "log1p";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return log1p(x);
  }
};

struct Log2 : Pointwise<1> {
  static constexpr const char* kName = "log2";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return log_times(x, in_two_parts<V>(0x1.71547652b82fep0, 0x1.777d0ffda0d24p-56));
  }
};

struct Log10 : Pointwise<1> {
  static constexpr const char* kName = "log10";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return log_times(x, in_two_parts<V>(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57));
  }
};

struct Power : Pointwise<2> {
  static constexpr const char* kName = "pow";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V y) {
    return power(x, y);
  }
};

// Power's bits, with the logarithm worked out once for a whole loop.
struct Exp2 : Pointwise<1> {
  static constexpr const char* kName = "exp2";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return power(V(2), x);
  }
};

struct Sin : Pointwise<1> {
  static constexpr const char* kName = "sin";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sine(x, V(0));
  }
};

struct Cos : Pointwise<1> {
  static constexpr const char* kName = "cos";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sine(x, V(1));
  }
};

struct Erfinv : Pointwise<1> {
  static constexpr const char* kName = "erfinv";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return erfinv(x);
  }
};

struct MagnitudePower : Pointwise<2> {
  static constexpr const char* kName = "magnitude_power";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V p) {
    return magnitude_power(x, p);
  }
};

struct TanhBackward : Pointwise<2> {
  static constexpr const char* kName = "tanh_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V y) {
    return grad * tanh_slope(y);
  }
};

struct SigmoidBackward : Pointwise<2> {
  static constexpr const char* kName = "sigmoid_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V y) {
    return grad * sigmoid_slope(y);
  }
};

struct ErfBackward : Pointwise<2> {
  static constexpr const char* kName = "erf_backward";

  template <class V>
  SAMEBITS_INLINE static V apply(V grad, V x) {
    return grad * erf_slope(x);
  }
};

using PointwiseFormulas =
    TypeList<Add, Subtract, Multiply, Divide, MultiplyAdd, Lerp, Sqrt, ReciprocalSqrt, CopySign,
             Round, Floor, Maximum, Minimum, Less, LessOrEqual, Equal, Where, Exp, Expm1, Tanh,
             Sigmoid, Elu, Log, Erf, Log1p, Log2, Log10, Power, Exp2, Sin, Cos, Erfinv,
             MagnitudePower, Gelu, GeluTanh, Silu, TanhBackward, SigmoidBackward, ErfBackward,
             GeluBackward, GeluTanhBackward, SiluBackward, ThresholdBackward, Clamp>;

}  // namespace samebits::numerics
