#include "python/bindings/torch.h"

#include <dlfcn.h>

namespace samebits::python {
namespace {

bool is_true(PyObject* owned) {
  const Object answer(owned);
  return owned != Py_False && PyObject_IsTrue(owned) == 1;
}

// Every call asks torch several questions, each of which costs less than Python's way to it.
bool ask(PyObject* function) {
  return is_true(PyCFunction_Check(function) && PyCFunction_GET_FLAGS(function) == METH_NOARGS
                     ? PyCFunction_GET_FUNCTION(function)(PyCFunction_GET_SELF(function), nullptr)
                     : PyObject_CallNoArgs(function));
}

bool ask(PyObject* method, PyObject* tensor) {
  return is_true(PyObject_Vectorcall(method, &tensor, 1, nullptr));
}

PyTypeObject* keep_type(Object type) { return reinterpret_cast<PyTypeObject*>(type.release()); }

}  // namespace

// The references are never released, as the interpreter may be gone by the time they could be.
Torch::Torch() {
  const Object torch = import("torch");
  const Object c = torch.attribute("_C");
  tensor_ = keep_type(torch.attribute("Tensor"));
  parameter_ = keep_type(import("torch.nn").attribute("Parameter"));
  watchers_ = Object(PyTuple_Pack(3, c.attribute("_len_torch_dispatch_stack").get(),
                                  c.attribute("_is_tracing").get(),
                                  c.attribute("_are_functorch_transforms_active").get()))
                  .release();
  forward_ad_ = import("torch.autograd.forward_ad").attribute("__dict__").release();
  const Object tensor = torch.attribute("Tensor");
  requires_grad_ = tensor.attribute("requires_grad").release();
  is_neg_ = tensor.attribute("is_neg").release();
  is_conj_ = tensor.attribute("is_conj").release();
  is_grad_enabled_ = torch.attribute("is_grad_enabled").release();
  is_autocasting_ = c.attribute("_is_any_autocast_enabled").release();
  increment_version_ = import("torch.autograd.graph").attribute("increment_version").release();
  get_num_threads_ = torch.attribute("get_num_threads").release();
  const Object path(PyUnicode_EncodeFSDefault(c.attribute("__file__").get()));
  library_ = dlopen(PyBytes_AsString(path.get()), RTLD_LAZY | RTLD_NOLOAD);
}

const Torch* Torch::loaded() {
  static const Torch* torch = nullptr;  // Guarded by the GIL.
  static PyObject* const kName = intern("torch");
  if (torch == nullptr) {
    PyObject* const module = PyDict_GetItem(PyImport_GetModuleDict(), kName);
    if (module != nullptr && module != Py_None) torch = new Torch();
  }
  return torch;
}

Route Torch::route() const {
  static PyObject* const kLevel = intern("_current_level");
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(watchers_); ++i) {
    if (ask(PyTuple_GET_ITEM(watchers_, i))) return Route::kLibrary;
  }
  PyObject* const level = PyDict_GetItemWithError(forward_ad_, kLevel);
  const bool may_be_dual = level == nullptr || PyLong_AsLong(level) >= 0;
  return may_be_dual ? Route::kLibrary : Route::kDirect;
}

Route Torch::route(PyObject* tensor) const {
  if (Py_TYPE(tensor) != tensor_ && Py_TYPE(tensor) != parameter_) return Route::kLibrary;
  const bool tracked =
      is_true(Py_TYPE(requires_grad_)->tp_descr_get(requires_grad_, tensor, nullptr)) &&
      ask(is_grad_enabled_);
  return tracked ? Route::kAutograd : Route::kDirect;
}

bool Torch::autocasts() const { return ask(is_autocasting_); }

bool Torch::is_lazy(PyObject* tensor, bool complex) const {
  return ask(is_neg_, tensor) || (complex && ask(is_conj_, tensor));
}

Object Torch::resolve(PyObject* tensor) const {
  const Object positive(PyObject_CallMethod(tensor, "resolve_neg", nullptr));
  return Object(PyObject_CallMethod(positive.get(), "resolve_conj", nullptr));
}

void Torch::bump_version(PyObject* tensor) const {
  const Object none(PyObject_CallOneArg(increment_version_, tensor));
}

int Torch::threads() const {
  return static_cast<int>(PyLong_AsLong(Object(PyObject_CallNoArgs(get_num_threads_)).get()));
}

}  // namespace samebits::python
