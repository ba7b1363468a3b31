// What the bridge needs to know of torch, which it neither links nor imports.
#pragma once

#include <cstdint>

#include "python/bindings/object.h"
#include "python/bindings/torch_results.h"

namespace samebits::python {

// How a call with torch tensors must be made, from the cheapest way up.
enum class Route {
  kDirect,
  kAutograd,  // Inside an autograd.Function, as a gradient is wanted.
  kLibrary,   // Through torch.library, as something is watching or the tensor has no plain memory.
};

// One of the functions of torch's libraries that samebits._torch.private lists.
template <class Pointer>
Pointer c_function(const Object& names, const char* name) {
  const Object address(PyObject_CallMethod(names.get(), "address_of", "s", name));
  return reinterpret_cast<Pointer>(PyLong_AsVoidPtr(address.get()));
}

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

  // Sets whether this thread's dispatcher passes over a key, and returns whether it did.
  bool exclude_key(uint16_t key, bool excluded) const;

  TorchResults& results() const { return *results_; }

  int threads() const;
  // The dlopen handle of torch's extension module.
  void* library() const { return library_; }

 private:
  Torch();

  PyTypeObject* tensor_;
  PyTypeObject* parameter_;
  PyObject* watchers_;
  PyObject* forward_ad_;  // The module's globals, and the name of its level among them.
  PyObject* requires_grad_;
  PyObject* is_neg_;
  PyObject* is_conj_;
  PyObject* is_grad_enabled_;
  PyObject* is_autocasting_;
  PyObject* increment_version_;
  PyObject* get_num_threads_;
  void* library_;
  bool (*is_excluded_)(uint16_t);
  void (*set_excluded_)(uint16_t, bool);
  TorchResults* results_;
};

}  // namespace samebits::python
