// The checks and the shape rule of a convolution.
#pragma once

#include "samebits/ops/convolution.h"

namespace samebits {

// Throws unless the shapes and the options make a convolution.
struct ConvolutionShape : ConvolutionOptions {
  ConvolutionShape(const Dims& input, const Dims& weight, const ConvolutionOptions& given);

  Dims output;  // And each of the lists has a value for each dim.
};

}  // namespace samebits
