#include "samebits/core/dims.h"

namespace samebits {

int64_t numel(const Dims& shape) {
  // Zeros are left out of the product, so that the strides of an empty shape fit too.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    SAMEBITS_CHECK(size >= 0, "the shape ", shape, " has a negative size");
    empty |= size == 0;
    SAMEBITS_CHECK(!__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product),
                   "the shape ", shape, " has too many elements");
  }
  return empty ? 0 : product;
}

Dims contiguous_strides(const Dims& shape) {
  numel(shape);  // Refuses a shape whose strides would overflow.
  Dims strides = shape;
  int64_t stride = 1;
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= std::max<int64_t>(shape[dim], 1);
  }
  return strides;
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '(';
  for (int i = 0; i < dims.size(); ++i) stream << (i > 0 ? ", " : "") << dims[i];
  return stream << (dims.size() == 1 ? ",)" : ")");
}

}  // namespace samebits
