// Several numbers that one thread takes through a formula in step, as a CPU does a SIMD vector. All
// their loads are then in flight before the first result is stored.
#pragma once

#include "samebits/numerics/lane.h"

namespace samebits::cuda {

// A `Type` whose value i is `expression`.
#define SAMEBITS_EACH(Type, expression)                                        \
  Type result;                                                                 \
  SAMEBITS_UNROLL for (int i = 0; i < N; ++i) result.values[i] = (expression); \
  return result

#define SAMEBITS_FRIEND __host__ __device__ __forceinline__ friend

template <class T, int N>
struct Bundle {
  using Lane = T;

  struct Mask {
    bool values[N];
  };

  Bundle() = default;
  SAMEBITS_INLINE explicit Bundle(T value) {
    for (T& each : values) each = value;
  }

  SAMEBITS_INLINE T operator[](int i) const { return values[i]; }

  SAMEBITS_FRIEND Bundle operator+(Bundle a, Bundle b) { SAMEBITS_EACH(Bundle, a[i] + b[i]); }
  SAMEBITS_FRIEND Bundle operator-(Bundle a, Bundle b) { SAMEBITS_EACH(Bundle, a[i] - b[i]); }
  SAMEBITS_FRIEND Bundle operator*(Bundle a, Bundle b) { SAMEBITS_EACH(Bundle, a[i] * b[i]); }
  SAMEBITS_FRIEND Bundle operator-(Bundle x) { SAMEBITS_EACH(Bundle, -x[i]); }
  SAMEBITS_FRIEND Mask operator<(Bundle a, Bundle b) { SAMEBITS_EACH(Mask, a[i] < b[i]); }
  SAMEBITS_FRIEND Mask operator>(Bundle a, Bundle b) { return b < a; }
  SAMEBITS_FRIEND Mask operator==(Bundle a, Bundle b) { SAMEBITS_EACH(Mask, a[i] == b[i]); }
  SAMEBITS_FRIEND Bundle fma(Bundle a, Bundle b, Bundle c) {
    SAMEBITS_EACH(Bundle, numerics::fma(a[i], b[i], c[i]));
  }
  SAMEBITS_FRIEND Bundle select(Mask mask, Bundle yes, Bundle no) {
    SAMEBITS_EACH(Bundle, numerics::select(mask.values[i], yes[i], no[i]));
  }
  SAMEBITS_FRIEND Bundle copysign(Bundle x, Bundle sign) {
    SAMEBITS_EACH(Bundle, numerics::copysign(x[i], sign[i]));
  }
  SAMEBITS_FRIEND Bundle add_bits(Bundle a, Bundle b) {
    SAMEBITS_EACH(Bundle, numerics::add_bits(a[i], b[i]));
  }
  SAMEBITS_FRIEND Bundle shift_into_exponent(Bundle x) {
    SAMEBITS_EACH(Bundle, numerics::shift_into_exponent(x[i]));
  }

  T values[N];
};

#undef SAMEBITS_FRIEND
#undef SAMEBITS_EACH

}  // namespace samebits::cuda
