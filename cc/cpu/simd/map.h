#pragma once

#include <cstdint>

#include "samebits/core/dtype.h"
#include "samebits/cpu/simd/per_isa.h"

namespace samebits::cpu {

// What a formula reads: element i is data[i & mask].
template <class T>
struct Argument {
  // The loops take at most this many elements at a time. With a mask of 0, `data` holds one value
  // so many times.
  static constexpr int kRepeats = 256 / sizeof(T);

  const T* data;
  int64_t mask;
};

// Applies a formula of numerics::PointwiseFormulas to `count` elements. `out` may be an argument.
SAMEBITS_DECLARE_PER_ISA(template <class T> void map(int formula, const Argument<T>* arguments,
                                                     T* out, int64_t count));

// The same for numerics::RandomFormulas.
SAMEBITS_DECLARE_PER_ISA(template <class T> void map_random(int formula,
                                                            const Argument<T>* arguments, T* out,
                                                            int64_t count));

// Converts contiguous elements of a real dtype to T, and back.
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void load_as(DType dtype, const void* from, T* to, int64_t count));
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void store_as(DType dtype, const T* from, void* to, int64_t count));

// Reads one part of contiguous complex numbers, and writes both.
SAMEBITS_DECLARE_PER_ISA(template <class T> void load_part(const T* from, T* to, int64_t count));
SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void store_parts(const T* real, const T* imag, T* to, int64_t count));

}  // namespace samebits::cpu
