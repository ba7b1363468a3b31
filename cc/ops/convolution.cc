// A convolution ties a fine tensor, whose windows it reads, to a coarse one with an element for
// each window. Given two of those and the weight, a product gives the third.
#include "samebits/ops/convolution.h"

#include <numeric>

#include "samebits/kernels/convolution.h"
#include "samebits/ops/internal/convolution_shape.h"
#include "samebits/ops/internal/images.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/packed.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

using Axis = Patches::Axis;

// The axis of a tensor's dim, which is 2 or more.
Axis& axis_of(Patches& patches, View view, int dim) {
  return patches.axes[Patches::kAxes - view.rank() + dim];
}

// With windows of one element.
Patches pixels_of(View view, int64_t groups) {
  const int64_t channels = view.size(1) / groups;
  Patches patches = {view.data, view.dtype,     {},
                     channels,  view.stride(1), channels * view.stride(1)};
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (dim == 1) continue;
    (dim == 0 ? patches.axes[0] : axis_of(patches, view, dim)) = {
        .size = view.size(dim), .stride = view.stride(dim), .positions = view.size(dim)};
  }
  return patches;
}

// Each filter is a position, and is as large as a window.
Patches filters_of(View weight, int64_t groups) {
  Patches patches = pixels_of(weight, 1);
  patches.axes[0].size = patches.axes[0].positions = weight.size(0) / groups;
  patches.group_stride = patches.axes[0].size * weight.stride(0);
  for (int dim = 2; dim < weight.rank(); ++dim) {
    Axis& axis = axis_of(patches, weight, dim);
    axis.offsets = std::exchange(axis.positions, 1);
  }
  return patches;
}

Patches windows_of(View fine, View coarse, View weight, const ConvolutionShape& shape) {
  Patches patches = pixels_of(fine, shape.groups);
  for (int dim = 2; dim < fine.rank(); ++dim) {
    Axis& axis = axis_of(patches, fine, dim);
    axis.positions = coarse.size(dim);
    axis.step = shape.stride[dim - 2];
    axis.start = -shape.padding[dim - 2];
    axis.offsets = weight.size(dim);
    axis.dilation = shape.dilation[dim - 2];
  }
  return patches;
}

void run(Call& call, const ConvolutionJob& job) {
  if (job.rows() > 0 && job.columns() > 0) call.run(job);
}

// A GPU's threads read along the channels, and would otherwise each touch a sector of their own.
TensorView for_reading(Call& call, View weight) {
  if (!call.device().is_cuda() || weight.stride(1) == 1 || weight.size(1) == 1) return weight;
  TensorView copy = call.scratch(weight.shape, weight.dtype);
  copy.strides = image_strides(weight.shape, /*channels_last=*/true);
  call.copy(weight, copy);
  return copy;
}

ConvolutionJob coarse_job(Call& call, const ConvolutionShape& shape, View fine, View weight,
                          const void* bias, View coarse) {
  return {call.dtype(),
          shape.groups,
          false,
          windows_of(fine, coarse, weight, shape),
          filters_of(for_reading(call, weight), shape.groups),
          pixels_of(coarse, shape.groups),
          bias};
}

void make_coarse(Call& call, const ConvolutionShape& shape, View fine, View weight,
                 const void* bias, View coarse) {
  run(call, coarse_job(call, shape, fine, weight, bias, coarse));
}

void make_weight(Call& call, const ConvolutionShape& shape, View fine, View coarse, View weight) {
  run(call, {call.dtype(), shape.groups, true, pixels_of(coarse, shape.groups),
             windows_of(fine, coarse, weight, shape), filters_of(weight, shape.groups)});
}

// Keeps every `step`th element of an axis, from `first`, and returns how many that leaves.
int64_t thin(Patches& patches, Axis& axis, int64_t first, int64_t step) {
  if (first >= axis.size) return axis.size = 0;
  patches.data = static_cast<char*>(patches.data) + first * axis.stride * size_of(patches.dtype);
  axis.stride *= step;
  return axis.size = ceil_div(axis.size - first, step);
}

// The elements at one phase of the stride are all reached by the same offsets. With those alone,
// they are an ordinary convolution, whose windows run backwards.
void run_phases(Call& call, const ConvolutionShape& shape, const ConvolutionJob& job, int dim) {
  if (dim == shape.stride.size()) return run(call, job);
  const int at = Patches::kAxes - shape.stride.size() + dim;
  const int64_t stride = shape.stride[dim];
  const int64_t dilation = shape.dilation[dim];
  const int64_t period = stride / std::gcd(stride, dilation);
  const int64_t offsets = job.b.axes[at].size;
  for (int64_t phase = 0; phase < smaller(stride, job.result.axes[at].size); ++phase) {
    const int64_t padded = phase + shape.padding[dim];
    int64_t first = 0;
    while (first < offsets && (padded - first * dilation) % stride != 0) ++first;
    ConvolutionJob part = job;
    Axis& input = part.a.axes[at];
    input.positions = part.result.axes[at].positions =
        thin(part.result, part.result.axes[at], phase, stride);
    input.offsets = part.b.axes[at].offsets = thin(part.b, part.b.axes[at], first, period);
    input.start = (padded - first * dilation) / stride;
    input.dilation = -dilation * period / stride;
    run_phases(call, shape, part, dim + 1);
  }
}

void make_fine(Call& call, const ConvolutionShape& shape, View coarse, View weight,
               const void* bias, View fine) {
  if (fine.numel() == 0) return;
  Patches filters = filters_of(for_reading(call, weight), shape.groups);
  Axis& each = filters.axes[0];
  std::swap(each.stride, filters.channel_stride);
  each.size = each.positions = std::exchange(filters.channels, each.size);
  run_phases(call, shape,
             {call.dtype(), shape.groups, false, pixels_of(coarse, shape.groups), filters,
              pixels_of(fine, shape.groups), bias},
             0);
}

// The dot product of each channel with ones.
void add_pixels(Call& call, View grad, View sums) {
  const TensorView one = call.scratch({});
  map_into<numerics::Add>(call, one, 1.0, 0.0);
  Dims shape = grad.shape;
  shape[1] = 1;
  run(call, {call.dtype(), 1, true, pixels_of(grad, 1), pixels_of(one.expand(shape), 1),
             pixels_of(sums.unsqueeze(1), 1)});
}

Tensor empty(const Call& call, const Dims& shape, bool channels_last) {
  return call.empty(shape, image_strides(shape, channels_last), call.storage());
}

Tensor convolve(Context& context, View input, View weight, Optional bias,
                const ConvolutionOptions& options, bool channels_last, Optional out,
                const void* panels = nullptr, const UnitSteps* steps = nullptr) {
  Call call(context, steps != nullptr ? "convolution_unit" : "convolution", out);
  call.allow_half();
  const TensorView x = call.floating("input", input);
  const TensorView w = call.floating("weight", weight);
  const ConvolutionShape shape(x.shape, w.shape, options);
  const void* const addend =
      bias ? call.contiguous(call.widened(call.floating("bias", *bias, {shape.output[1]}))).data
           : nullptr;
  if (out) {
    call.check_shape("out", *out, shape.output);
    SAMEBITS_CHECK_AS(kType, out->dtype == x.dtype, "convolution: out must be ", x.dtype, ", got ",
                      out->dtype);
  }
  Tensor result = out ? call.strided_result() : empty(call, shape.output, channels_last);
  if (shape.transposed) {
    make_fine(call, shape, x, w, addend, result);
  } else {
    ConvolutionJob job = coarse_job(call, shape, x, w, addend, result);
    job.packed_b = panels;
    const bool ends = panels != nullptr && steps != nullptr;
    const Ending ending = ends ? steps->ending_for(call, result) : Ending();
    if (ends) job.ending = &ending;
    run(call, job);
    if (steps != nullptr && !ends) steps->apply(call, result);
  }
  return call.finish(std::move(result));
}

Tensor forward(Context& context, View input, View weight, Optional bias, const Dims& stride,
               const Dims& padding, const Dims& dilation, bool transposed,
               const Dims& output_padding, int64_t groups, bool channels_last, Optional out) {
  return convolve(context, input, weight, bias,
                  {stride, padding, dilation, transposed, output_padding, groups}, channels_last,
                  out);
}

Values backward(Context& context, View grad, View input, View weight, const Dims& stride,
                const Dims& padding, const Dims& dilation, bool transposed,
                const Dims& output_padding, int64_t groups, bool channels_last, bool for_input,
                bool for_weight, bool for_bias) {
  Call call(context, "convolution");
  call.allow_half();
  const TensorView x = call.floating("input", input);
  const TensorView w = call.floating("weight", weight);
  const ConvolutionShape shape(x.shape, w.shape,
                               {stride, padding, dilation, transposed, output_padding, groups});
  const TensorView g = call.floating("grad", grad, shape.output);
  Tensor of_input;
  Tensor of_weight;
  Tensor of_bias;
  if (for_input) {
    of_input = empty(call, x.shape, channels_last);
    (transposed ? make_coarse : make_fine)(call, shape, g, w, nullptr, of_input);
  }
  if (for_weight) {
    of_weight = empty(call, w.shape, channels_last);
    make_weight(call, shape, transposed ? g : x, transposed ? x : g, of_weight);
  }
  if (for_bias) {
    of_bias = call.empty({g.size(1)});
    add_pixels(call, g, of_bias);
  }
  return pack(std::move(of_input), std::move(of_weight), std::move(of_bias));
}

}  // namespace

Tensor convolution(Context& context, View input, View weight, Optional bias,
                   const ConvolutionOptions& options, Optional out) {
  return convolve(context, input, weight, bias, options, /*channels_last=*/false, out);
}

Tensor packed_convolution(Context& context, View input, const PackedWeight& weight, Optional bias,
                          const ConvolutionOptions& options, const UnitSteps* steps) {
  const PackedWeight::Use use(weight, context);
  return convolve(context, input, weight.outline(), bias, options, /*channels_last=*/true, {},
                  weight.panels(), steps);
}

Tensor convolution_unit(Context& context, View input, View weight, Optional bias,
                        const ConvolutionOptions& options, const UnitSteps& steps) {
  return convolve(context, input, weight, bias, options, /*channels_last=*/true, {}, nullptr,
                  &steps);
}

void declare_convolution(Primitives& all) {
  const std::string options =
      "int[] stride, int[] padding, int[] dilation, bool transposed, int[] output_padding, "
      "int groups, bool channels_last";
  all.declare({"_convolution(Tensor input, Tensor weight, Tensor? bias, " + options +
                   ", Tensor? out) -> Tensor",
               "image(input, convolved(input.shape, weight.shape, stride, padding, dilation, "
               "transposed, output_padding, groups), channels_last)"},
              forward);
  all.declare({"_convolution_backward(Tensor grad, Tensor input, Tensor weight, " + options +
                   ", bool for_input, bool for_weight, bool for_bias) -> (Tensor, Tensor, Tensor)",
               "image(input, input.shape, channels_last) if for_input else None, "
               "image(weight, weight.shape, channels_last) if for_weight else None, "
               "new(grad, grad.shape[1:2]) if for_bias else None"},
              backward);
}

}  // namespace samebits
