// The two passes over a tensor that batch norm is made of. Each also takes some (C) tensors, with a
// number for each channel, and reads the others in one memory format.
#include "samebits/kernels/channels.h"

#include "samebits/ops/internal/images.h"
#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/map_sum.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"

namespace samebits {
namespace {

class Channels {
 public:
  Channels(Call& call, View input, bool channels_last)
      : call_(call), input_(call.floating("input", input)) {
    SAMEBITS_CHECK(input.rank() > 1, "batch_norm: input must have shape (N, C, ...), got ",
                   input.shape);
    strides = image_strides(input.shape, channels_last);
  }

  // `absent` stands in for a tensor that is not given.
  const void* numbers(const char* argument, Optional given, double absent = 0) const {
    if (given) return call_.contiguous(call_.floating(argument, *given, {input_.size(1)})).data;
    const TensorView filled = call_.scratch({input_.size(1)});
    map_into<numerics::Multiply>(call_, filled, absent, 1.0);
    return filled.data;
  }

  ChannelJob job(Optional grad, Optional unit, Optional centre) const {
    const int64_t each = input_.numel() / input_.size(1);
    const int64_t inner = strides[1];
    return {.dtype = input_.dtype,
            .outer = each / inner,
            .channels = input_.size(1),
            .inner = inner,
            .input = dense(input_),
            .grad = grad ? dense(call_.floating("grad", *grad, input_.shape)) : nullptr,
            .unit = numbers("unit", unit, 1),
            .centre = numbers("centre", centre)};
  }

  Dims strides;

 private:
  const void* dense(View view) const {
    bool is_dense = true;
    for (int dim = 0; dim < view.rank(); ++dim)
      is_dense &= view.size(dim) == 1 || view.stride(dim) == strides[dim];
    if (is_dense) return view.data;
    TensorView copy = call_.scratch(view.shape);
    copy.strides = strides;
    call_.copy(view, copy);
    return copy.data;
  }

  Call& call_;
  TensorView input_;
};

// The sums of ChannelSumsJob. Channels that are not `wanted` get zeros, and cost little.
Values channel_sums(Context& context, View input, bool channels_last, Optional unit,
                    Optional centre, Optional grad, Optional wanted) {
  Call call(context, "batch_norm");
  const Channels channels(call, input, channels_last);
  const Dims shape = {input.size(1)};
  OptionalView flags;
  if (wanted) {
    call.check_shape("wanted", *wanted, shape);
    SAMEBITS_CHECK_AS(kType, wanted->dtype == DType::kBool, "batch_norm: wanted must be bool, got ",
                      wanted->dtype);
    flags = call.contiguous(call.operand("wanted", *wanted));
  }
  const Tensor sums[] = {call.empty(shape), call.empty(shape)};
  if (input.numel() == 0 || (flags && !may_hold_true(call, *flags))) {
    for (const Tensor& each : sums) call.zero(each);
    return pack(sums[0], sums[1]);
  }
  ChannelSumsJob job = {channels.job(grad, unit, centre), flags ? flags->data_as<bool>() : nullptr};
  const TensorView blocks =
      call.scratch({2, numerics::count_blocks(job.outer * job.inner), job.channels});
  job.out = blocks.data;
  call.run(job);
  for (int i = 0; i < 2; ++i) {
    reduce_into(call, blocks.select(0, i), ReducedDims(call, blocks.shape.without(0), {0}),
                sums[i]);
    if (flags) map_into<numerics::Where>(call, sums[i], *flags, sums[i], 0.0);
  }
  return pack(sums[0], sums[1]);
}

Tensor channel_lines(Context& context, View input, bool channels_last, Optional unit, View centre,
                     View slope, Optional offset, Optional grad, Optional factor) {
  Call call(context, "batch_norm");
  const Channels channels(call, input, channels_last);
  Tensor result = call.empty(input.shape, channels.strides, input.dtype);
  if (input.numel() == 0) return result;
  ChannelLinesJob job = {channels.job(grad, unit, centre), channels.numbers("slope", slope),
                         channels.numbers("offset", offset, -0.0),
                         grad ? channels.numbers("factor", factor, 1) : nullptr};
  job.out = result.data;
  call.run(job);
  return result;
}

}  // namespace

void declare_channels(Primitives& all) {
  all.declare({"_channel_sums(Tensor input, bool channels_last, Tensor? unit, Tensor? centre, "
               "Tensor? grad, Tensor? wanted) -> (Tensor, Tensor)",
               "new(input, input.shape[1:2]), new(input, input.shape[1:2])"},
              channel_sums);
  all.declare({"_channel_lines(Tensor input, bool channels_last, Tensor? unit, Tensor centre, "
               "Tensor slope, Tensor? offset, Tensor? grad, Tensor? factor) -> Tensor",
               "image(input, input.shape, channels_last)"},
              channel_lines);
}

}  // namespace samebits
