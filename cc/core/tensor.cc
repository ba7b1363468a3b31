#include "samebits/core/tensor.h"

namespace samebits {

int wrap_dim(const char* name, int64_t dim, int rank) {
  SAMEBITS_CHECK_AS(kIndex, -rank <= dim && dim < rank, name, ": dim must lie in [", -rank, ", ",
                    rank - 1, "], got ", dim);
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

TensorView::TensorView(const void* data, DType dtype, const Dims& shape, const Dims& strides,
                       Device device)
    : data(const_cast<void*>(data)), dtype(dtype), device(device), shape(shape), strides(strides) {
  SAMEBITS_CHECK(shape.size() == strides.size(), "TensorView: the shape ", shape,
                 " and the strides ", strides, " differ in length");
}

bool TensorView::is_contiguous() const {
  if (numel() == 0) return true;
  int64_t expected = 1;
  for (int dim = rank() - 1; dim >= 0; --dim) {
    if (shape[dim] != 1 && strides[dim] != expected) return false;
    expected *= shape[dim];
  }
  return true;
}

TensorView TensorView::narrow(int dim, int64_t start, int64_t length) const {
  dim = wrap_dim("narrow", dim, rank());
  SAMEBITS_CHECK_AS(kIndex, start >= 0 && length >= 0 && length <= shape[dim] - start,
                    "narrow: ", length, " elements from ", start, " do not fit dim ", dim, " of ",
                    shape);
  TensorView view = *this;
  view.shape[dim] = length;
  if (view.numel() > 0) {
    view.data = static_cast<char*>(data) + start * strides[dim] * size_of(dtype);
  }
  return view;
}

TensorView TensorView::select(int dim, int64_t index) const {
  TensorView view = narrow(dim, index, 1);
  view.shape = shape.without(dim);
  view.strides = strides.without(dim);
  return view;
}

TensorView TensorView::transpose(int dim0, int dim1) const {
  dim0 = wrap_dim("transpose", dim0, rank());
  dim1 = wrap_dim("transpose", dim1, rank());
  TensorView view = *this;
  std::swap(view.shape[dim0], view.shape[dim1]);
  std::swap(view.strides[dim0], view.strides[dim1]);
  return view;
}

TensorView TensorView::unsqueeze(int dim) const {
  dim = wrap_dim("unsqueeze", dim, rank() + 1);
  TensorView view = *this;
  view.shape.push_back(1);
  view.strides.push_back(0);
  for (Dims* dims : {&view.shape, &view.strides}) {
    std::rotate(dims->begin() + dim, dims->end() - 1, dims->end());
  }
  return view;
}

TensorView TensorView::expand(const Dims& to) const {
  const int added = to.size() - rank();
  TensorView view(data, dtype, to, to, device);
  bool fits = added >= 0;
  for (int dim = 0; fits && dim < to.size(); ++dim) {
    const bool repeated = dim < added || shape[dim - added] == 1;
    fits = repeated || shape[dim - added] == to[dim];
    view.strides[dim] = repeated ? 0 : strides[dim - added];
  }
  SAMEBITS_CHECK(fits, "expand: cannot expand ", shape, " to ", to);
  return view;
}

TensorView TensorView::reshape(const Dims& to) const {
  SAMEBITS_CHECK(is_contiguous() && samebits::numel(to) == numel(), "reshape: cannot view shape ",
                 shape, " with strides ", strides, " as ", to);
  return {data, dtype, to, device};
}

}  // namespace samebits
