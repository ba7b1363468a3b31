#include "samebits/core/dlpack.h"

#include <algorithm>

namespace samebits {
namespace {

DLDataType dlpack_dtype(DType dtype) {
  // In the order of DTypeKind.
  constexpr std::array<uint8_t, 5> kCodes = {kDLBool, kDLInt, kDLUInt, kDLFloat, kDLComplex};
  const uint8_t code = dtype == DType::kBFloat16 ? uint8_t{kDLBfloat}
                                                 : kCodes[static_cast<size_t>(info(dtype).kind)];
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

struct Exported {
  DLManagedTensorVersioned managed;
  std::shared_ptr<void> owner;
  int64_t shape[kMaxRank];
  int64_t strides[kMaxRank];
};

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* const exported =
      new Exported;  // To clear or copy all of it would take as long as the rest.
  exported->owner = tensor.owner();
  for (int dim = 0; dim < tensor.rank(); ++dim) {
    exported->shape[dim] = tensor.size(dim);
    exported->strides[dim] = tensor.stride(dim);
  }
  DLManagedTensorVersioned& managed = exported->managed;
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.manager_ctx = exported;
  managed.flags = 0;
  managed.deleter = [](DLManagedTensorVersioned* self) {
    delete static_cast<Exported*>(self->manager_ctx);
  };
  managed.dl_tensor = {tensor.data,
                       {tensor.device.is_cuda() ? kDLCUDA : kDLCPU, tensor.device.index},
                       tensor.rank(),
                       dlpack_dtype(tensor.dtype),
                       exported->shape,
                       exported->strides,
                       0};
  return &managed;
}

TensorView from_dlpack(const DLTensor& tensor, std::string_view function,
                       std::string_view argument) {
  const DLDeviceType place = tensor.device.device_type;
  SAMEBITS_CHECK(place == kDLCPU || place == kDLCUDAHost || place == kDLCUDA, function, ": ",
                 argument, " must be on the CPU or a CUDA device, got DLPack device type ", place);
  SAMEBITS_CHECK(0 <= tensor.ndim && tensor.ndim <= kMaxRank, function, ": ", argument,
                 " can have at most ", kMaxRank, " dims, got ", tensor.ndim);
  const auto matches = [&](size_t index) {
    const DLDataType ours = dlpack_dtype(static_cast<DType>(index));
    return ours.code == tensor.dtype.code && ours.bits == tensor.dtype.bits &&
           tensor.dtype.lanes == 1;
  };
  size_t index = 0;
  while (index < kDTypes.size() && !matches(index)) ++index;
  SAMEBITS_CHECK_AS(kType, index < kDTypes.size(), function, ": ", argument,
                    " has a dtype that samebits lacks (DLPack code ", int{tensor.dtype.code}, ", ",
                    int{tensor.dtype.bits}, " bits); convert it first");

  TensorView view;
  if (tensor.data != nullptr) view.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
  view.dtype = static_cast<DType>(index);
  if (place == kDLCUDA) view.device = Device::cuda(tensor.device.device_id);
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    view.shape.push_back(tensor.shape[dim]);
    if (tensor.strides != nullptr) view.strides.push_back(tensor.strides[dim]);
  }
  if (tensor.strides == nullptr) view.strides = contiguous_strides(view.shape);
  return view;
}

}  // namespace samebits
