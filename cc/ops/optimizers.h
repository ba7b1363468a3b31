// One fused step of an optimizer, on one floating parameter. The options are PyTorch's.
//
// Unlike other operators these write in place: to the parameter and to the state, which must have
// its shape and share no memory. A call that throws for a bad argument has changed nothing.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"

namespace samebits {

struct SgdOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

// A momentum other than zero needs `momentum_buffer`, which the `first` step only writes.
SAMEBITS_API void sgd_step(Context& context, const TensorView& param, const TensorView& grad,
                           const OptionalView& momentum_buffer, bool first,
                           const SgdOptions& options = {});

struct AdamOptions {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
  bool decoupled_weight_decay = false;  // True for AdamW.
  bool maximize = false;
};

// Each starts as zeros.
struct AdamState {
  TensorView exp_avg;
  TensorView exp_avg_sq;
  OptionalView max_exp_avg_sq = {};  // Turns AMSGrad on.
};

// `step` counts from 1.
SAMEBITS_API void adam_step(Context& context, const TensorView& param, const TensorView& grad,
                            const AdamState& state, int64_t step, const AdamOptions& options = {});

}  // namespace samebits
