#include "samebits/ops/internal/convolution_shape.h"

#include <algorithm>

#include "samebits/kernels/convolution.h"

namespace samebits {
namespace {

Dims for_each_dim(const char* argument, const Dims& values, int dims, int64_t least) {
  SAMEBITS_CHECK(values.size() == dims || values.size() == 1, "convolution: ", argument,
                 " must have one value, or one for each of ", dims, " dims, got ", values);
  Dims each;
  for (int i = 0; i < dims; ++i) {
    each.push_back(values[values.size() == 1 ? 0 : i]);
    SAMEBITS_CHECK(each[i] >= least && each[i] <= kMaxConvolved, "convolution: ", argument,
                   " must lie in [", least, ", 2^30], got ", values);
  }
  return each;
}

void check_sizes(const char* what, const Dims& shape) {
  SAMEBITS_CHECK(std::ranges::max(shape) <= kMaxConvolved, "convolution: no size of ", what,
                 " may exceed 2^30, got ", shape);
}

}  // namespace

ConvolutionShape::ConvolutionShape(const Dims& input, const Dims& weight,
                                   const ConvolutionOptions& given)
    : ConvolutionOptions(given) {
  const int dims = weight.size() - 2;
  SAMEBITS_CHECK(dims >= 1 && dims < Patches::kAxes,
                 "convolution: weight must have 3, 4 or 5 dims, got shape ", weight);
  SAMEBITS_CHECK(input.size() == weight.size(), "convolution: input must have the ", weight.size(),
                 " dims of weight ", weight, ", got shape ", input);
  check_sizes("input", input);
  check_sizes("weight", weight);
  stride = for_each_dim("stride", stride, dims, 1);
  padding = for_each_dim("padding", padding, dims, 0);
  dilation = for_each_dim("dilation", dilation, dims, 1);
  output_padding = for_each_dim("output_padding", output_padding, dims, 0);
  SAMEBITS_CHECK(groups > 0, "convolution: groups must be positive, got ", groups);
  SAMEBITS_CHECK(weight[0] >= groups && weight[0] % groups == 0, "convolution: weight of shape ",
                 weight, " cannot be cut into ", groups, " groups along dim 0");
  const int64_t channels = transposed ? weight[0] : weight[1] * groups;
  SAMEBITS_CHECK(input[1] == channels, "convolution: with groups=", groups, " and weight ", weight,
                 ", input must have ", channels, " channels, but has ", input[1], " in shape ",
                 input);

  output = {input[0], transposed ? weight[1] * groups : weight[0]};
  Dims padded;
  Dims kernel;
  for (int i = 0; i < dims; ++i) {
    const int64_t size = input[i + 2];
    SAMEBITS_CHECK(weight[i + 2] > 0, "convolution: the kernel must not be empty, got weight ",
                   weight);
    SAMEBITS_CHECK(size > 0 || input[0] == 0 || input[1] == 0,
                   "convolution: only the batch or the channels may be empty, got input ", input);
    SAMEBITS_CHECK(!transposed || output_padding[i] < larger(stride[i], dilation[i]),
                   "convolution: output_padding ", output_padding, " must be smaller than stride ",
                   stride, " or dilation ", dilation);
    kernel.push_back((weight[i + 2] - 1) * dilation[i] + 1);
    padded.push_back(transposed ? (size - 1) * stride[i] + kernel[i] + output_padding[i]
                                : size + 2 * padding[i]);
    output.push_back(transposed ? padded[i] - 2 * padding[i]
                                : (padded[i] - kernel[i]) / stride[i] + 1);
  }
  check_sizes(transposed ? "the output, with its padding," : "the padded input", padded);
  check_sizes("the output", output);
  for (int i = 0; i < dims; ++i) {
    SAMEBITS_CHECK(transposed || kernel[i] <= padded[i], "convolution: the kernel, which spans ",
                   kernel, ", must not be larger than the padded input, which is ", padded);
    SAMEBITS_CHECK(output[i + 2] > 0 || (output[i + 2] == 0 && numel(input) == 0),
                   "convolution: the output would be too small, with shape ", output,
                   " from input ", input);
  }
}

}  // namespace samebits
