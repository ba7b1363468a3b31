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
  const Object names = import("samebits._torch.private");
  tensor_ = keep_type(torch.attribute("Tensor"));
  parameter_ = keep_type(import("torch.nn").attribute("Parameter"));
  watchers_ = names.attribute("WATCHERS").release();
  forward_ad_ = names.attribute("FORWARD_AD").release();
  const Object tensor = torch.attribute("Tensor");
  requires_grad_ = tensor.attribute("requires_grad").release();
  is_neg_ = tensor.attribute("is_neg").release();
  is_conj_ = tensor.attribute("is_conj").release();
  is_grad_enabled_ = torch.attribute("is_grad_enabled").release();
  is_autocasting_ = names.attribute("is_autocasting").release();
  increment_version_ = import("torch.autograd.graph").attribute("increment_version").release();
  get_num_threads_ = torch.attribute("get_num_threads").release();
  const Object path(PyUnicode_EncodeFSDefault(names.attribute("LIBRARY").get()));
  library_ = dlopen(PyBytes_AsString(path.get()), RTLD_LAZY | RTLD_NOLOAD);
  is_excluded_ = c_function<decltype(is_excluded_)>(names, "is_key_excluded");
  set_excluded_ = c_function<decltype(set_excluded_)>(names, "set_key_excluded");
  results_ = new TorchResults(names, Producer::of_type(tensor.get()));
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
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(watchers_); ++i) {
    if (ask(PyTuple_GET_ITEM(watchers_, i))) return Route::kLibrary;
  }
  PyObject* const level =
      PyDict_GetItemWithError(PyTuple_GET_ITEM(forward_ad_, 0), PyTuple_GET_ITEM(forward_ad_, 1));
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

bool Torch::exclude_key(uint16_t key, bool excluded) const {
  const bool before = is_excluded_(key);
  if (before != excluded) set_excluded_(key, excluded);
  return before;
}

int Torch::threads() const {
  return static_cast<int>(PyLong_AsLong(Object(PyObject_CallNoArgs(get_num_threads_)).get()));
}

}  // namespace samebits::python
