#pragma once

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// Adam's step on contiguous tensors, with no penalty, no maximizing and no AMSGrad. The numbers are
// rounded to the tensors' type before use.
struct PlainAdam {
  void* param;  // It need not be aligned, as one that is mapped from a file may not be.
  const void* grad;
  void* mean;
  void* square;
  double rest1;  // 1 - beta1.
  double beta2;
  double rest2;
  double root_scale;
  double eps;
  double step_size;
  double kept;  // What a decoupled weight decay leaves of the parameter.
};

SAMEBITS_DECLARE_PER_ISA(template <class T>
                         void take_adam_step(const PlainAdam& step, Range elements));

}  // namespace samebits::cpu
