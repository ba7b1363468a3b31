// The elementwise formulas that need no approximation.
#pragma once

#include "samebits/numerics/formula.h"
#include "samebits/numerics/lane.h"

namespace samebits::numerics {

// The nearest integer, with ties to even.
template <class V>
SAMEBITS_INLINE V nearest_integer(V x) {
  const V shifter = constant<V>(0x1p23F, 0x1p52);  // From here on, the last place is a unit.
  return select(abs(x) < shifter, copysign((abs(x) + shifter) - shifter, x), x);
}

struct Add : Pointwise<2> {
  static constexpr const char* kName = "add";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a + b;
  }
};

struct Subtract : Pointwise<2> {
  static constexpr const char* kName = "subtract";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a - b;
  }
};

struct Multiply : Pointwise<2> {
  static constexpr const char* kName = "multiply";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a * b;
  }
};

struct Divide : Pointwise<2> {
  static constexpr const char* kName = "divide";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return a / b;
  }
};

struct MultiplyAdd : Pointwise<3> {
  static constexpr const char* kName = "multiply_add";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b, V c) {
    return fma(a, b, c);
  }
};

// From the nearer end, so that weights of 0 and 1 give the ends themselves.
struct Lerp : Pointwise<3> {
  static constexpr const char* kName = "lerp";

  template <class V>
  SAMEBITS_INLINE static V apply(V start, V end, V weight) {
    const auto near = abs(weight) < V(0.5F);
    return fma(select(near, weight, weight - V(1)), end - start, select(near, start, end));
  }
};

struct Sqrt : Pointwise<1> {
  static constexpr const char* kName = "sqrt";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return sqrt(x);
  }
};

struct ReciprocalSqrt : Pointwise<1> {
  static constexpr const char* kName = "rsqrt";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return V(1) / sqrt(x);
  }
};

struct CopySign : Pointwise<2> {
  static constexpr const char* kName = "copysign";

  template <class V>
  SAMEBITS_INLINE static V apply(V magnitude, V sign) {
    return copysign(magnitude, sign);
  }
};

struct Round : Pointwise<1> {
  static constexpr const char* kName = "round";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    return nearest_integer(x);
  }
};

struct Floor : Pointwise<1> {
  static constexpr const char* kName = "floor";

  template <class V>
  SAMEBITS_INLINE static V apply(V x) {
    const V nearest = nearest_integer(x);
    return select(nearest > x, nearest - V(1), nearest);
  }
};

// NaN if either is. Of two zeros, both give the first.
struct Maximum : Pointwise<2> {
  static constexpr const char* kName = "maximum";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return select(b == b, at_least(a, b), b);  // NOLINT(misc-redundant-expression)
  }
};

struct Minimum : Pointwise<2> {
  static constexpr const char* kName = "minimum";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return select(b == b, at_most(a, b), b);  // NOLINT(misc-redundant-expression)
  }
};

// A maximum and then a minimum, for limits that are not NaN.
struct Clamp : Pointwise<3> {
  static constexpr const char* kName = "clamp";

  template <class V>
  SAMEBITS_INLINE static V apply(V x, V low, V high) {
    return at_most(at_least(x, low), high);
  }
};

// Comparisons give 1 or 0.
struct Less : Pointwise<2> {
  static constexpr const char* kName = "less";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return select(a < b, V(1), V(0));
  }
};

struct LessOrEqual : Pointwise<2> {
  static constexpr const char* kName = "less_or_equal";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return select(a == b, V(1), Less::apply(a, b));
  }
};

struct Equal : Pointwise<2> {
  static constexpr const char* kName = "equal";

  template <class V>
  SAMEBITS_INLINE static V apply(V a, V b) {
    return select(a == b, V(1), V(0));
  }
};

// It only moves a value, so a NaN keeps its bits. A NaN as the condition is true.
struct Where : Pointwise<3> {
  static constexpr const char* kName = "where";
  static constexpr bool kMoves = true;

  template <class V>
  SAMEBITS_INLINE static V apply(V condition, V yes, V no) {
    return select(condition == V(0), no, yes);
  }
};

}  // namespace samebits::numerics
