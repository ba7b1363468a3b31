// The elementary functions and their derivatives as elementwise formulas, and the list of all.
#pragma once

#include "samebits/numerics/activations.h"
#include "samebits/numerics/angles.h"
#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/bessel.h"
#include "samebits/numerics/erf.h"
#include "samebits/numerics/exponential.h"
#include "samebits/numerics/formula.h"
#include "samebits/numerics/gamma.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/normal_tails.h"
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

namespace detail {

// Below this, a rounded quotient is within one of the true one.
inline constexpr float kShortQuotient = 0x1p20F;

// For magnitudes with a short quotient.
template <class V>
SAMEBITS_INLINE V short_remainder(V a, V b) {
  const V rest = fma(-nearest_integer(a / b), b, a);
  return select(a < b, a, select(rest < V(0), rest + b, rest));
}

// Long division, by multiples of b.
template <std::floating_point T>
SAMEBITS_INLINE T long_remainder(T a, T b) {
  T multiple = b;
  while (b > 0 && multiple * kShortQuotient < a && is_finite(a)) multiple *= kShortQuotient;
  while (multiple > b) {
    a = short_remainder(a, multiple);
    multiple *= 1 / kShortQuotient;
  }
  return short_remainder(a, b);
}

}  // namespace detail

// The remainder of a truncating division, which is exact and has the sign of a.
struct Remainder : Pointwise<2> {
  static constexpr const char* kName = "fmod";
  static constexpr bool kIsLong = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    if constexpr (std::floating_point<V>) {
      return copysign(detail::long_remainder(abs(a), abs(b)), a);
    } else {
      Lane<V> lanes[2][V::kSize];
      select(abs(b) * V(detail::kShortQuotient) < abs(a), V(1), V(0)).store(lanes[0]);
      int long_ones = 0;
      for (const auto lane : lanes[0]) long_ones += lane > 0 ? 1 : 0;
      if (long_ones == 0) return copysign(detail::short_remainder(abs(a), abs(b)), a);
      a.store(lanes[0]);
      b.store(lanes[1]);
      for (int i = 0; i < V::kSize; ++i) lanes[0][i] = apply(lanes[0][i], lanes[1][i]);
      return V::load(lanes[0]);
    }
  }
};

using PointwiseFormulas =
    TypeList<Add, Subtract, Multiply, Divide, MultiplyAdd, Lerp, Sqrt, ReciprocalSqrt, CopySign,
             Round, Floor, Maximum, Minimum, Less, LessOrEqual, Equal, Where, Exp, Expm1, Tanh,
             Sigmoid, Elu, Log, Erf, Log1p, Log2, Log10, Power, Exp2, Sin, Cos, Erfinv,
             MagnitudePower, Gelu, GeluTanh, Silu, TanhBackward, SigmoidBackward, ErfBackward,
             GeluBackward, GeluTanhBackward, SiluBackward, ThresholdBackward, Clamp, Remainder,
             Atan2, Asin, Acos, Hypot, SinPi, ScaledErfc, TimesGaussian, Ndtri, LogGamma, Digamma,
             Trigamma, BesselI0, BesselI1>;

}  // namespace samebits::numerics
