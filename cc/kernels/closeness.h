// Comparing two tensors of any dtypes, element by element.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/numerics/closeness.h"

namespace samebits {

// When an element of one dtype counts as close to an element of another.
struct Closeness {
  template <class P>
  SAMEBITS_INLINE numerics::Tolerance<P> tolerance() const {
    using Real = typename numerics::Tolerance<P>::Real;
    return {static_cast<Real>(rtol), static_cast<Real>(atol), equal_nan};
  }

  DType a;
  DType b;
  int precision;  // In numerics::Precisions. It holds both dtypes.
  double rtol;
  double atol;
  bool equal_nan;
};

// Two tensors of one shape, with `count` > 0 elements.
struct Pairs {
  Closeness rule;
  int64_t count;
  Strided a;
  Strided b;
};

// Writes whether each pair is close to the row-major `out`.
struct IsCloseJob {
  Pairs pairs;
  bool* out;
};
SAMEBITS_DECLARE_JOB(IsCloseJob);

// Writes whether all are close to host memory, and so waits for the device.
struct AllCloseJob {
  Pairs pairs;
  bool* answer;
};
SAMEBITS_DECLARE_JOB(AllCloseJob);

// Adds the pairs that are not close to a summary in host memory, and so waits for the device.
struct CompareJob {
  Pairs pairs;
  bool bitwise;  // Instead, those whose bits differ. The dtypes are then the same.
  numerics::Differences* summary;
};
SAMEBITS_DECLARE_JOB(CompareJob);

// Element `index` of `data`, whose dtype P holds.
template <class P>
SAMEBITS_INLINE P load_as(const void* data, DType dtype, int64_t index) {
  P value{};
  numerics::Elements::visit(static_cast<int>(dtype), [&]<class T>(T) {
    if constexpr (numerics::kHolds<P, T>) {
      value = numerics::widen<P>(static_cast<const T*>(data)[index]);
    }
  });
  return value;
}

// The summary of a[i] and b[j] alone, which differ and are the pair at `position`.
SAMEBITS_INLINE numerics::Differences difference(const void* a, DType a_dtype, int64_t i,
                                                 const void* b, DType b_dtype, int64_t j,
                                                 int64_t position) {
  uint64_t ulps = 0;
  if (a_dtype == b_dtype) {
    numerics::Elements::visit(static_cast<int>(a_dtype), [&]<class T>(T) {
      ulps = numerics::ulps_between(static_cast<const T*>(a)[i], static_cast<const T*>(b)[j]);
    });
  }
  return numerics::Differences::of(position, load_as<numerics::Wide>(a, a_dtype, i),
                                   load_as<numerics::Wide>(b, b_dtype, j), ulps);
}

}  // namespace samebits
