// One call of an operator: its checks, its memory and its way to the device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "samebits/core/context.h"
#include "samebits/core/error.h"
#include "samebits/core/tensor.h"
#include "samebits/kernels/cuda_device.h"
#include "samebits/kernels/float_mode.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/memory.h"

namespace samebits {

// Where the parts of a view start that are made of its last `rest` dims.
inline Layout leading_layout(const TensorView& view, int rest) {
  return {view.shape.drop_back(rest), view.strides.drop_back(rest)};
}

// Every operator starts by making one, and passes each tensor argument through it. The first
// operand sets the call's device, and the first floating one its dtype.
class Call {
 public:
  // `out` is the caller's memory for the result, if any. It must outlive the call.
  Call(Context& context, const char* name, const OptionalView& out = kNoOut)
      : context_(context), name_(name), out_(out), scratch_(context, Device::cpu()) {}

  Context& context() const { return context_; }
  const char* name() const { return name_; }
  Device device() const { return device_; }
  DType dtype() const { return arithmetic_of(storage_); }
  DType storage() const { return storage_; }  // Which differs from that in half precision.

  // For an operator with no tensor argument. `out` must then be on this device.
  void set_device(Device device) {
    device_ = device;
    device_source_ = "the result";
  }

  // For an operator that reads an element only to write the same one: `out` may then be an operand.
  void allow_in_place() { in_place_ = true; }

  // Either lets `floating` take bfloat16 and float16. With the first it returns them as they are,
  // and results are of the storage type. With the second it returns float32 copies, and results
  // are float32 until they pass through `rounded`.
  void allow_half() { halves_ = Halves::kKept; }
  void widen_half() { halves_ = Halves::kWidened; }

  // For an operator with no tensor argument.
  void set_storage(DType dtype);

  // Each checks an argument, and returns it with elements that are aligned.
  TensorView operand(const char* argument, const TensorView& view);
  TensorView floating(const char* argument, const TensorView& view);
  TensorView floating(const char* argument, const TensorView& view, const Dims& shape);

  // The same for parameters and statistics, which may be float32 beside an input in half precision.
  // The result is of the arithmetic's dtype.
  TensorView wide(const char* argument, const TensorView& view, const Dims& shape);

  // The same, but on the CPU the elements stay where they are. Weights that are mapped from a file
  // can lie at any address, and copying them would cost more than multiplying them by a few rows.
  TensorView floating_in_place(const char* argument, const TensorView& view);
  TensorView aligned(const TensorView& view);

  void check_rank(const char* argument, const TensorView& view, int rank, const char* form) const;
  void check_shape(const char* argument, const TensorView& view, const Dims& shape) const;
  void check_writable(const char* argument, const TensorView& view) const;

  // The shape that two shapes broadcast to, or none.
  static std::optional<Dims> broadcast(const Dims& a, const Dims& b);

  // Uninitialised memory on the call's device. Scratch lasts as long as the call, and is of the
  // arithmetic's dtype by default.
  Tensor empty(const Dims& shape, const Dims& dense_strides, DType dtype) const;
  Tensor empty(const Dims& shape, DType dtype) const {
    return empty(shape, contiguous_strides(shape), dtype);
  }
  Tensor empty(const Dims& shape) const { return empty(shape, result_dtype()); }
  TensorView scratch(const Dims& shape, DType dtype);
  TensorView scratch(const Dims& shape) { return scratch(shape, dtype()); }
  int64_t* host_integers(int64_t count);

  // Host integers where the call's device can read them, for as long as the call lasts.
  const int64_t* on_device(std::span<const int64_t> values);

  // Row-major memory for the result, once every operand has been seen. It is `out` itself if that
  // is safe. Fill it, and return finish(result).
  Tensor result(const Dims& shape, DType dtype);
  Tensor result(const Dims& shape) { return result(shape, result_dtype()); }
  Tensor finish(Tensor result);

  // The same, for a kernel that writes any strides and dtype, and a call that has an `out`.
  Tensor strided_result();

  TensorView contiguous(const TensorView& view);
  void copy(const TensorView& from, const TensorView& to);
  void zero(const TensorView& contiguous);

  // Between half precision and float32. The last two return their argument if they would not
  // change it: a copy in scratch for arithmetic, and a new tensor of the storage type or of
  // `dtype`.
  void convert(const TensorView& from, const TensorView& to);
  TensorView widened(const TensorView& view);
  Tensor rounded(Tensor result) { return rounded(std::move(result), storage_); }
  Tensor rounded(Tensor result, DType dtype);

  template <class Job>
  void run(const Job& job) {
    if (!device_.is_cuda()) return run_on_cpu(context_, job);
    const cuda::DeviceGuard guard(device_.index);  // Throws in a build without CUDA.
    if constexpr (SAMEBITS_WITH_CUDA) run_on_cuda(context_, job);
  }

 private:
  enum class Halves : uint8_t { kRefused, kKept, kWidened };

  inline static const OptionalView kNoOut;

  DType result_dtype() const { return halves_ == Halves::kWidened ? dtype() : storage_; }
  void note_operand(const char* argument, const TensorView& view);
  void check_floating(const char* argument, const TensorView& view);
  void check_view(const char* argument, const TensorView& view);

  FloatMode mode_;
  Context& context_;
  const char* name_;
  const OptionalView& out_;
  Scratch scratch_;
  Device device_;
  DType storage_ = DType::kFloat32;
  Halves halves_ = Halves::kRefused;
  const char* device_source_ = nullptr;
  const char* dtype_source_ = nullptr;
  bool in_place_ = false;
  bool out_overlaps_ = false;
};

}  // namespace samebits
