// Reading images at the points of a grid. `mode` and `padding` are torch's numbers for grid_sample.
#include "samebits/kernels/sample.h"

#include <array>
#include <utility>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

SampleJob job_for(Call& call, View input, View grid, int64_t mode, int64_t padding,
                  bool align_corners) {
  const TensorView x = call.floating("input", input);
  const TensorView points = call.floating("grid", grid);
  const int dims = x.rank() - 2;
  SAMEBITS_CHECK((dims == 2 || dims == 3) && grid.rank() == x.rank() && grid.size(0) == x.size(0) &&
                     grid.size(-1) == dims,
                 call.name(),
                 ": input must be (N, C, H, W) and grid (N, H', W', 2), or input "
                 "(N, C, D, H, W) and grid (N, D', H', W', 3), got ",
                 x.shape, " and ", grid.shape);
  SAMEBITS_CHECK(0 <= mode && mode < 3 && 0 <= padding && padding < 3, call.name(),
                 ": the mode and the padding mode must be 0, 1 or 2, got ", mode, " and ", padding);
  constexpr std::array kTaps = {2, 1, 4};
  SAMEBITS_CHECK(dims == 2 || kTaps[mode] < 4, call.name(),
                 ": the bicubic mode needs an input of 4 dims, got ", x.shape);
  SampleJob job = {.dtype = x.dtype,
                   .dims = dims,
                   .taps = kTaps[mode],
                   .beyond = static_cast<numerics::Beyond>(padding),
                   .align_corners = align_corners,
                   .images = x.size(0),
                   .channels = x.size(1),
                   .points = numel(grid.shape.drop_back(1).without(0)),
                   .image_stride = x.stride(0),
                   .channel_stride = x.stride(1),
                   .input = x.data,
                   .grid = call.contiguous(points).data};
  // Beyond this, the dtype cannot name every pixel.
  const int64_t largest = int64_t{1} << (x.dtype == DType::kFloat32 ? 24 : 53);
  const Dims steps = contiguous_strides(x.shape);
  job.pixels = steps[1];
  for (int dim = 0; dim < dims; ++dim) {
    job.sizes[dim] = x.size(dim + 2);
    job.steps[dim] = steps[dim + 2];
    job.strides[dim] = x.stride(dim + 2);
    SAMEBITS_CHECK(0 < job.sizes[dim] && job.sizes[dim] <= largest, call.name(),
                   ": the sizes of a ", x.dtype, " image must lie in [1, ", largest,
                   "], got shape ", x.shape);
  }
  return job;
}

Dims result_shape(View input, View grid) {
  Dims shape = {input.size(0), input.size(1)};
  for (int dim = 1; dim < grid.rank() - 1; ++dim) shape.push_back(grid.size(dim));
  return shape;
}

Tensor sample(Context& context, View input, View grid, int64_t mode, int64_t padding,
              bool align_corners) {
  Call call(context, "_sample");
  SampleJob job = job_for(call, input, grid, mode, padding, align_corners);
  Tensor result = call.empty(result_shape(input, grid));
  job.out = result.data;
  if (result.numel() > 0) call.run(job);
  return result;
}

// The gradients of the input and of the grid, where they are wanted.
Values sample_backward(Context& context, View grad, View input, View grid, int64_t mode,
                       int64_t padding, bool align_corners, bool for_input, bool for_grid) {
  Call call(context, "_sample_backward");
  SampleJob job = job_for(call, input, grid, mode, padding, align_corners);
  job.grad = call.contiguous(call.floating("grad", grad, result_shape(input, grid))).data;
  Tensor of_input = for_input ? call.empty(input.shape) : Tensor();
  Tensor of_grid = for_grid ? call.empty(grid.shape) : Tensor();
  job.grad_input = of_input.data;
  job.grad_grid = of_grid.data;
  if (grad.numel() > 0) {
    call.run(job);
  } else {
    if (for_input) call.zero(of_input);
    if (for_grid) call.zero(of_grid);
  }
  return pack(std::move(of_input), std::move(of_grid));
}

}  // namespace

void declare_sampling(Primitives& all) {
  all.declare({"_sample(Tensor input, Tensor grid, int mode, int padding, bool align_corners) "
               "-> Tensor",
               "new(input, input.shape[:2] + grid.shape[1:-1])"},
              sample);
  all.declare({"_sample_backward(Tensor grad, Tensor input, Tensor grid, int mode, int padding, "
               "bool align_corners, bool for_input, bool for_grid) -> (Tensor, Tensor)",
               "new(input if for_input else None), new(grid if for_grid else None)"},
              sample_backward);
}

}  // namespace samebits
