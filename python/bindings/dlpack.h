// Tensors to and from Python objects, without copies.
#pragma once

#include "dlpack/dlpack.h"
#include "python/bindings/object.h"
#include "samebits/core/allocator.h"
#include "samebits/core/tensor.h"

namespace samebits::python {

// A library whose tensors have DLPack's exchange API, as torch's do. It lends its memory and its
// current stream to a call on a GPU.
class Producer final : public Allocator {
 public:
  // Of the object's type, or none.
  static Producer of(PyObject* object) {
    return of_type(reinterpret_cast<PyObject*>(Py_TYPE(object)));
  }
  static Producer of_type(PyObject* type);

  explicit operator bool() const { return api_ != nullptr; }

  // Valid for as long as the object keeps its memory.
  DLTensor view(PyObject* object) const;
  Object wrap(const Tensor& tensor) const;
  Stream stream(Device device) const;

  // Needs no GIL.
  std::shared_ptr<void> allocate(size_t bytes, Device device, Stream stream) override;

 private:
  const DLPackExchangeAPI* api_ = nullptr;
};

// The capsule that `__dlpack__` gives, which keeps the memory alive, and what is in it.
Object export_capsule(PyObject* object);
const DLManagedTensorVersioned& contents(const Object& capsule);

// A NumPy array that owns the tensor.
Object wrap_for_numpy(const Tensor& tensor);

}  // namespace samebits::python
