// What the bridge needs to know of torch, which it neither links nor imports.
#pragma once

#include "python/bindings/object.h"

namespace samebits::python {

// How a call with torch tensors must be made, from the cheapest way up.
enum class Route {
  kDirect,
  kAutograd,  // Inside an autograd.Function, as a gradient is wanted.
  kLibrary,   // Through torch.library, as something is watching or the tensor has no plain memory.
};

class Torch {
 public:
  // Null until the program has imported torch.
  static const Torch* loaded();

  bool is_tensor(PyObject* object) const { return PyObject_TypeCheck(object, tensor_) != 0; }

  // What the thread's state calls for, and what one tensor does.
  Route route() const;
  Route route(PyObject* tensor) const;
  bool autocasts() const;

  // Whether the tensor's memory holds its values with a sign still to be applied.
  bool is_lazy(PyObject* tensor, bool complex) const;
  Object resolve(PyObject* tensor) const;

  // Tells autograd that the tensor has been written to.
  void bump_version(PyObject* tensor) const;

  int threads() const;
  // The dlopen handle of torch's extension module.
  void* library() const { return library_; }

 private:
  Torch();

  PyTypeObject* tensor_;
  PyTypeObject* parameter_;
  PyObject* watchers_;
  PyObject* forward_ad_;  // The module's globals.
  PyObject* requires_grad_;
  PyObject* is_neg_;
  PyObject* is_conj_;
  PyObject* is_grad_enabled_;
  PyObject* is_autocasting_;
  PyObject* increment_version_;
  PyObject* get_num_threads_;
  void* library_;
};

}  // namespace samebits::python
