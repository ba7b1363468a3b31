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
  Tensor tensor;
};

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* const exported = new Exported{{}, tensor};
  Tensor& kept = exported->tensor;
  DLManagedTensorVersioned& managed = exported->managed;
  managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed.manager_ctx = exported;
  managed.deleter = [](DLManagedTensorVersioned* self) {
    delete static_cast<Exported*>(self->manager_ctx);
  };
  managed.dl_tensor = {kept.data,
                       {kept.device.is_cuda() ? kDLCUDA : kDLCPU, kept.device.index},
                       kept.rank(),
                       dlpack_dtype(kept.dtype),
                       kept.shape.begin(),
                       kept.strides.begin(),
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

  const auto dims = [&](const int64_t* values) { return Dims(std::span(values, tensor.ndim)); };
  const Dims shape = dims(tensor.shape);
  return {tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr,
          static_cast<DType>(index), shape,
          tensor.strides != nullptr ? dims(tensor.strides) : contiguous_strides(shape),
          place == kDLCUDA ? Device::cuda(tensor.device.device_id) : Device::cpu()};
}

}  // namespace samebits
