// Running sums and products.
#pragma once

#include <cstdint>

#include "samebits/kernels/job.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/lane.h"

namespace samebits {

// Along the middle dim of non-empty row-major tensors of shape (outer, size, inner). The running
// value is a double that takes the elements in ascending order, and each result is rounded from it.
// So a result depends on the elements up to its own alone, and leading zeros change no sum.
struct ScanJob {
  // Scans `width` <= kWidth lines together, from the one whose number is `line` in (outer, inner).
  // Their first elements lie `gap` apart.
  template <class T, int kWidth>
  SAMEBITS_INLINE void run(int64_t line, int64_t width, int64_t gap) const {
    double running[kWidth];
    for (double& each : running) each = unit();
    for (int64_t i = 0, at = start(line); i < size; ++i, at += inner) {
      for (int64_t j = 0; j < width; ++j) {
        const double x = static_cast<const T*>(input)[at + j * gap];
        running[j] = product ? running[j] * x : running[j] + x;
        if (!only_last) store<T>(at + j * gap, running[j]);
      }
    }
    for (int64_t j = 0; only_last && j < width; ++j) store<T>(line + j, running[j]);
  }

  SAMEBITS_INLINE double unit() const { return product ? 1 : 0; }
  SAMEBITS_INLINE int64_t start(int64_t line) const {
    return line / inner * size * inner + line % inner;
  }

  template <class T>
  SAMEBITS_INLINE void store(int64_t at, double running) const {
    static_cast<T*>(out)[at] = numerics::canonical(static_cast<T>(running));
  }

  DType dtype = DType::kFloat32;
  bool product = false;
  int64_t outer = 0;
  int64_t size = 0;
  int64_t inner = 0;
  const void* input = nullptr;
  void* out = nullptr;
  bool only_last = false;  // Whether `out` is (outer, inner). The size may then be zero.
};
SAMEBITS_DECLARE_JOB(ScanJob);

}  // namespace samebits
