#include "samebits/ops/internal/call.h"

#include <algorithm>
#include <cstdlib>

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/overlap.h"
#include "samebits/ops/internal/tensor_allocator.h"

namespace samebits {
namespace {

bool is_aligned(const TensorView& view) {
  return (reinterpret_cast<uintptr_t>(view.data) & (size_of(view.dtype) - 1)) == 0;
}

// The same memory, with each element as a last dim of bytes.
TensorView as_bytes(TensorView view) {
  for (int64_t& stride : view.strides) stride *= size_of(view.dtype);
  view.shape.push_back(size_of(view.dtype));
  view.strides.push_back(1);
  view.dtype = DType::kUInt8;
  return view;
}

// False if each stride steps over all that the smaller ones cover, as it does in any slice,
// transposition or reversal of a dense tensor.
bool may_overlap_itself(const TensorView& view) {
  for (int dim = 0; dim < view.rank(); ++dim) {
    int64_t covered = 0;
    for (int other = 0; other < view.rank(); ++other) {
      if (other != dim && std::abs(view.stride(other)) <= std::abs(view.stride(dim))) {
        covered += (view.size(other) - 1) * std::abs(view.stride(other));
      }
    }
    if (view.size(dim) > 1 && covered >= std::abs(view.stride(dim))) return true;
  }
  return false;
}

}  // namespace

void Call::check_view(const char* argument, const TensorView& view) {
  SAMEBITS_CHECK(view.numel() == 0 || view.data != nullptr, name_, ": ", argument, " has shape ",
                 view.shape, " but no data");
  if (device_source_ == nullptr) {
    device_source_ = argument;
    device_ = view.device;
  }
  SAMEBITS_CHECK(view.device == device_, name_, ": ", argument, " must be on ", device_, " as ",
                 device_source_, " is, got ", view.device);
}

void Call::note_operand(const char* argument, const TensorView& view) {
  check_view(argument, view);
  if (out_ && may_overlap(*out_, view)) {
    const bool is_out = out_->data == view.data && size_of(out_->dtype) == size_of(view.dtype) &&
                        out_->shape == view.shape && out_->strides == view.strides;
    out_overlaps_ |= !(in_place_ && is_out);
  }
}

TensorView Call::aligned(const TensorView& view) {
  if (is_aligned(view)) return view;
  const TensorView dense = scratch(view.shape, view.dtype);
  copy(view, dense);
  return dense;
}

TensorView Call::operand(const char* argument, const TensorView& view) {
  note_operand(argument, view);
  return aligned(view);
}

void Call::set_storage(DType dtype) {
  SAMEBITS_CHECK_AS(kType, info(dtype).kind == DTypeKind::kFloat, name_,
                    ": dtype must be a floating one, got ", dtype);
  storage_ = dtype;
}

void Call::check_floating(const char* argument, const TensorView& view) {
  if (dtype_source_ == nullptr) {
    const bool takes_half = halves_ != Halves::kRefused;
    SAMEBITS_CHECK_AS(
        kType, info(view.dtype).kind == DTypeKind::kFloat && (takes_half || !is_half(view.dtype)),
        name_, ": ", argument, " must be ", takes_half ? "float16, bfloat16, " : "",
        "float32 or float64, got ", view.dtype, "; convert it to one of those first");
    dtype_source_ = argument;
    storage_ = view.dtype;
  }
  SAMEBITS_CHECK_AS(kType, view.dtype == storage_, name_, ": ", argument, " must be ", storage_,
                    " as ", dtype_source_, " is, got ", view.dtype, "; convert one of them first");
}

TensorView Call::floating(const char* argument, const TensorView& view) {
  check_floating(argument, view);
  return halves_ == Halves::kWidened ? widened(operand(argument, view)) : operand(argument, view);
}

TensorView Call::wide(const char* argument, const TensorView& view, const Dims& shape) {
  check_shape(argument, view, shape);
  if (view.dtype != dtype()) check_floating(argument, view);
  return widened(operand(argument, view));
}

TensorView Call::floating_in_place(const char* argument, const TensorView& view) {
  check_floating(argument, view);
  note_operand(argument, view);
  return device_.is_cuda() ? aligned(view) : view;
}

TensorView Call::floating(const char* argument, const TensorView& view, const Dims& shape) {
  check_shape(argument, view, shape);
  return floating(argument, view);
}

void Call::check_rank(const char* argument, const TensorView& view, int rank,
                      const char* form) const {
  SAMEBITS_CHECK(view.rank() == rank, name_, ": ", argument, " must have shape ", form, ", got ",
                 view.shape);
}

void Call::check_shape(const char* argument, const TensorView& view, const Dims& shape) const {
  SAMEBITS_CHECK(view.shape == shape, name_, ": ", argument, " must have shape ", shape, ", got ",
                 view.shape);
}

void Call::check_writable(const char* argument, const TensorView& view) const {
  SAMEBITS_CHECK(view.numel() == 0 || !may_overlap_itself(view), name_, ": the elements of ",
                 argument, " must not share memory, but its strides are ", view.strides);
}

std::optional<Dims> Call::broadcast(const Dims& a, const Dims& b) {
  Dims shape = a.size() >= b.size() ? a : b;
  for (int dim = -std::min(a.size(), b.size()); dim < 0; ++dim) {
    if (a[dim] != b[dim] && a[dim] != 1 && b[dim] != 1) return std::nullopt;
    shape[dim] = a[dim] == 1 ? b[dim] : a[dim];
  }
  return shape;
}

TensorAllocator::~TensorAllocator() = default;

Tensor Call::empty(const Dims& shape, const Dims& dense_strides, DType dtype) const {
  const size_t bytes = byte_count(numel(shape), size_of(dtype));
  if (auto* const library = dynamic_cast<TensorAllocator*>(context_.allocator())) {
    return library->empty(shape, dense_strides, dtype, device_);
  }
  std::shared_ptr<void> memory = allocate(context_, device_, static_cast<int64_t>(bytes), 1);
  const TensorView view(memory.get(), dtype, shape, dense_strides, device_);
  return {view, std::move(memory)};
}

TensorView Call::scratch(const Dims& shape, DType dtype) {
  return {scratch_.take(device_, numel(shape), size_of(dtype)), dtype, shape, device_};
}

int64_t* Call::host_integers(int64_t count) { return scratch_.take<int64_t>(count); }

const int64_t* Call::on_device(std::span<const int64_t> values) {
  if (!device_.is_cuda() || values.empty()) return values.data();
  void* const copy = scratch({std::ssize(values)}, DType::kInt64).data;
  run(TransferJob{values.data(), copy, values.size_bytes(), /*to_host=*/false});
  return static_cast<const int64_t*>(copy);
}

Tensor Call::result(const Dims& shape, DType dtype) {
  if (!out_) return empty(shape, dtype);
  const TensorView& out = *out_;
  check_view("out", out);
  check_shape("out", out, shape);
  SAMEBITS_CHECK_AS(kType, out.dtype == dtype, name_, ": out must be ", dtype, ", got ", out.dtype);
  check_writable("out", out);
  const bool direct = !out_overlaps_ && out.is_contiguous() && is_aligned(out);
  return {direct ? out.reshape(shape) : scratch(shape, dtype), nullptr};
}

Tensor Call::strided_result() {
  const TensorView& out = *out_;  // NOLINT(bugprone-unchecked-optional-access)
  check_view("out", out);
  check_writable("out", out);
  return {!out_overlaps_ && is_aligned(out) ? out : scratch(out.shape, out.dtype), nullptr};
}

Tensor Call::finish(Tensor result) {
  if (!out_) return result;
  if (result.data != out_->data) copy(result, *out_);
  return {*out_, nullptr};
}

TensorView Call::contiguous(const TensorView& view) {
  if (view.is_contiguous()) return view.reshape(view.shape);
  const TensorView dense = scratch(view.shape, view.dtype);
  copy(view, dense);
  return dense;
}

void Call::copy(const TensorView& from, const TensorView& to) {
  if (from.numel() == 0) return;
  run(is_aligned(from) && is_aligned(to) ? CopyJob{from, to}
                                         : CopyJob{as_bytes(from), as_bytes(to)});
}

void Call::convert(const TensorView& from, const TensorView& to) {
  Map map(*this, DType::kFloat32, to.shape, to.strides);
  map.store(map.value(from), to);
  map.run();
}

TensorView Call::widened(const TensorView& view) {
  if (!is_half(view.dtype)) return view;
  const TensorView copy = scratch(view.shape, DType::kFloat32);
  convert(view, copy);
  return copy;
}

Tensor Call::rounded(Tensor result, DType dtype) {
  if (result.dtype == dtype || !result.defined()) return result;
  Tensor narrow = empty(result.shape, result.strides, dtype);
  convert(result, narrow);
  return narrow;
}

void Call::zero(const TensorView& contiguous) {
  const auto bytes = static_cast<size_t>(contiguous.numel() * size_of(contiguous.dtype));
  if (bytes > 0) run(ZeroJob{contiguous.data, bytes});
}

}  // namespace samebits
