#include "samebits/ops/memory.h"

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {

Tensor empty(Context& context, const Dims& shape, DType dtype, Device device) {
  Call call(context, "empty");
  call.set_device(device);
  return call.empty(shape, dtype);
}

Tensor copy(Context& context, const TensorView& input, const OptionalView& out) {
  Call call(context, "copy", out);
  const TensorView from = call.operand("input", input);
  Tensor result = call.result(from.shape, from.dtype);
  call.copy(from, result);
  return call.finish(std::move(result));
}

Tensor copy_to(Context& context, const TensorView& input, Device device) {
  Call call(context, "copy_to");
  const TensorView from = call.operand("input", input);
  SAMEBITS_CHECK(device == from.device || device.is_cuda() != from.device.is_cuda(),
                 "copy_to: cannot copy from ", from.device, " to ", device, "; go through the CPU");
  Tensor to = empty(context, from.shape, from.dtype, device);
  if (device == from.device) {
    call.copy(from, to);
  } else if (to.numel() > 0) {
    const void* const dense = call.contiguous(from).data;
    if (device.is_cuda()) call.set_device(device);
    call.run(TransferJob{dense, to.data, static_cast<size_t>(to.numel() * size_of(to.dtype)),
                         /*to_host=*/!device.is_cuda()});
  }
  return to;
}

std::vector<std::string> cuda_devices() { return cuda::device_names(); }

bool built_with_cuda() { return SAMEBITS_WITH_CUDA; }

void declare_memory(Primitives& all) {
  all.declare({"copy(Tensor input, Tensor? out) -> Tensor", ""}, copy);
}

}  // namespace samebits
