// Strided views of memory, and tensors that own theirs.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "samebits/core/device.h"
#include "samebits/core/dims.h"
#include "samebits/core/dtype.h"
#include "samebits/core/export.h"

namespace samebits {

// Describes memory that someone else owns. Strides count elements, and may be zero or negative.
// `data` needs no alignment. Operators never write to an input, so a view may describe const data.
struct SAMEBITS_API TensorView {
  TensorView() = default;
  TensorView(const void* data, DType dtype, const Dims& shape, const Dims& strides,
             Device device = {});

  // Row-major.
  TensorView(const void* data, DType dtype, const Dims& shape, Device device = {})
      : TensorView(data, dtype, shape, contiguous_strides(shape), device) {}

  // Row-major, with the dtype of the pointer: TensorView(values.data(), {2, 3}).
  template <class T>
    requires std::is_arithmetic_v<T>
  TensorView(const T* data, const Dims& shape, Device device = {})
      : TensorView(data, dtype_of<T>(), shape, device) {}

  int rank() const { return shape.size(); }
  int64_t size(int dim) const { return shape[dim]; }
  int64_t stride(int dim) const { return strides[dim]; }
  int64_t numel() const { return samebits::numel(shape); }
  bool is_contiguous() const;

  // The first element. Throws unless T is the view's dtype.
  template <class T>
  T* data_as() const {
    SAMEBITS_CHECK_AS(kType, dtype == dtype_of<T>(), "data_as: the tensor holds ", dtype, ", not ",
                      dtype_of<T>());
    return static_cast<T*>(data);
  }

  // Other views of the same memory, as in PyTorch. A negative dim counts from the end.
  TensorView narrow(int dim, int64_t start, int64_t length) const;
  TensorView select(int dim, int64_t index) const;
  TensorView transpose(int dim0, int dim1) const;
  TensorView unsqueeze(int dim) const;
  TensorView expand(const Dims& to) const;
  TensorView reshape(const Dims& to) const;  // Of a contiguous view.

  void* data = nullptr;
  DType dtype = DType::kFloat32;
  Device device;
  Dims shape;
  Dims strides;
};

using OptionalView = std::optional<TensorView>;

// A view that keeps its memory alive. Copies share the memory. Operators return row-major tensors.
class Tensor : public TensorView {
 public:
  Tensor() = default;
  Tensor(const TensorView& view, std::shared_ptr<void> owner)
      : TensorView(view), owner_(std::move(owner)) {}

  // False for a result that was not asked for.
  bool defined() const { return data != nullptr || !shape.empty(); }
  const std::shared_ptr<void>& owner() const { return owner_; }

 private:
  std::shared_ptr<void> owner_;
};

// `dim` as an index in [0, rank). Throws, naming `name`, unless it lies in [-rank, rank).
SAMEBITS_API int wrap_dim(const char* name, int64_t dim, int rank);

}  // namespace samebits
