// A convolution together with the batch norm, the shortcut and the ReLU that may follow it.
#pragma once

#include "samebits/kernels/ending.h"
#include "samebits/ops/convolution.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

// What follows the convolution: the operands of an Ending.
struct UnitSteps {
  // Checks them against a dense float32 result, and copies any that does not lie as it must.
  Ending ending_for(Call& call, const TensorView& result) const;

  // The same steps, as a pass of their own.
  void apply(Call& call, const TensorView& result) const;

  OptionalView centre = {};  // Of shape (channels, 1, 1), as the next two are.
  OptionalView slope = {};
  OptionalView offset = {};
  OptionalView addend = {};
  bool rectifies = false;
};

// The result is channels-last. The options are not those of a transposed convolution.
Tensor convolution_unit(Context& context, const TensorView& input, const TensorView& weight,
                        const OptionalView& bias, const ConvolutionOptions& options,
                        const UnitSteps& steps);

}  // namespace samebits
