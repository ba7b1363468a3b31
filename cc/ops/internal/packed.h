// A weight that is laid out once, as the CPU's products read it, for many calls to use.
#pragma once

#include "samebits/core/context.h"
#include "samebits/core/tensor.h"
#include "samebits/ops/convolution.h"
#include "samebits/ops/internal/convolution_unit.h"

namespace samebits {

class PackedWeight {
 public:
  // Whether a weight of `linear`, or of a convolution with one group, can be packed and gains by
  // it.
  static bool suits(const TensorView& weight);

  PackedWeight(Context& context, const TensorView& weight);

  // Has the weight's shape and dtype, for a front to check. Its elements mean nothing.
  const TensorView& outline() const { return outline_; }
  const void* panels() const { return panels_.data; }

  // Holds a context to the instruction set that the panels are for.
  class Use {
   public:
    Use(const PackedWeight& weight, Context& context) : context_(context), before_(context.isa()) {
      if (before_ != weight.isa_) context.set_isa(weight.isa_);
    }
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use() {
      if (before_ != context_.isa()) context_.set_isa(before_);
    }

   private:
    Context& context_;
    Isa before_;
  };

 private:
  Isa isa_;
  Tensor panels_;
  TensorView outline_;
};

// These give the bits of the operators themselves. The convolution's result is channels-last.
Tensor packed_linear(Context& context, const TensorView& input, const PackedWeight& weight,
                     const OptionalView& bias);
Tensor packed_convolution(Context& context, const TensorView& input, const PackedWeight& weight,
                          const OptionalView& bias, const ConvolutionOptions& options,
                          const UnitSteps* steps = nullptr);

}  // namespace samebits
