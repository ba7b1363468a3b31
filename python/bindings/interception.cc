#include "python/bindings/interception.h"

#include <algorithm>
#include <cstdint>

#include "python/bindings/dlpack.h"
#include "python/bindings/torch.h"

namespace samebits::python {
namespace {

// Takes up to two dispatch keys out of force while it lives. Python code could be interrupted
// before it had put them back.
class Suspension {
 public:
  Suspension(const Torch& torch, PyObject* keys) : torch_(torch), count_(PyTuple_GET_SIZE(keys)) {
    for (int i = 0; i < count_; ++i) {
      keys_[i] = static_cast<uint16_t>(PyLong_AsLong(PyTuple_GET_ITEM(keys, i)));
      before_[i] = torch.exclude_key(keys_[i], true);
    }
  }
  Suspension(const Suspension&) = delete;
  Suspension& operator=(const Suspension&) = delete;
  ~Suspension() {
    for (int i = 0; i < count_; ++i) torch_.exclude_key(keys_[i], before_[i]);
  }

 private:
  const Torch& torch_;
  Py_ssize_t count_;
  uint16_t keys_[2] = {};
  bool before_[2] = {};
};

// What a call's arguments hold, from the least trouble up.
enum class Holds : uint8_t { kIntegers, kFloats, kHalves, kSomethingElse };

Holds survey_tensor(PyObject* object) {
  DLTensor tensor{};
  try {
    tensor = Producer::of(object).view(object);
  } catch (const PythonError&) {  // It is sparse, say, or has no memory.
    PyErr_Clear();
    return Holds::kSomethingElse;
  }
  if (tensor.device.device_type != kDLCPU && tensor.device.device_type != kDLCUDA) {
    return Holds::kSomethingElse;
  }
  const uint8_t code = tensor.dtype.code;
  if (code == kDLFloat && tensor.dtype.bits >= 32) return Holds::kFloats;
  if ((code == kDLFloat || code == kDLBfloat) && tensor.dtype.bits == 16) return Holds::kHalves;
  return code == kDLInt || code == kDLUInt || code == kDLBool ? Holds::kIntegers
                                                              : Holds::kSomethingElse;
}

// `known` maps the usual dtypes, devices, layouts and memory formats to the number of a Holds.
Holds survey(const Torch& torch, PyObject* known, PyObject* object) {
  if (torch.is_tensor(object)) return survey_tensor(object);
  if (PyFloat_Check(object)) return Holds::kFloats;
  if (object == Py_None || PyLong_Check(object) || PyUnicode_Check(object)) return Holds::kIntegers;
  Holds most = Holds::kIntegers;
  if (PyTuple_Check(object) || PyList_Check(object)) {
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(object); ++i) {
      most = std::max(most, survey(torch, known, PySequence_Fast_GET_ITEM(object, i)));
    }
  } else if (PyDict_CheckExact(object)) {
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(object, &at, nullptr, &value) != 0;) {
      most = std::max(most, survey(torch, known, value));
    }
  } else {
    PyObject* const kind = PyDict_GetItem(known, object);
    most = kind == nullptr ? Holds::kSomethingElse : static_cast<Holds>(PyLong_AsLong(kind));
  }
  return most;
}

// The exception that is set, which is then no longer.
Object take_exception() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return Object(value);
}

// A kernel's state is a list. It starts as `make_kernel`'s arguments, and its plan follows.
enum Slot : uint8_t {
  kKeys,
  kThread,
  kKnown,
  kPlan,
  kForIntegers,
  kForFloats,
  kForHalves,
  kCareful,
  kRecover
};

PyObject* run_kernel(PyObject* state, PyObject* args, PyObject* kwargs) {
  const auto slot = [&](int which) { return PyList_GET_ITEM(state, which); };
  try {
    const Torch& torch = *Torch::loaded();
    const Suspension suspension(torch, slot(kKeys));
    if (PyList_GET_SIZE(state) == kForIntegers) {
      const Object plan(PyObject_CallNoArgs(slot(kPlan)));
      if (PyList_SetSlice(state, kForIntegers, kRecover + 1, plan.get()) != 0) return nullptr;
    }
    static PyObject* const kBlocks = intern("blocks");
    const Object blocks(PyObject_GetAttr(slot(kThread), kBlocks));
    Holds holds = PyList_GET_SIZE(blocks.get()) == 0 ? Holds::kSomethingElse
                                                     : survey(torch, slot(kKnown), args);
    if (kwargs != nullptr) holds = std::max(holds, survey(torch, slot(kKnown), kwargs));
    const Object function = Object::borrow(slot(kForIntegers + static_cast<int>(holds)));
    PyObject* const result = PyObject_Call(function.get(), args, kwargs);
    if (result != nullptr || holds == Holds::kSomethingElse) return result;
    const Object exception = take_exception();
    return PyObject_CallFunctionObjArgs(slot(kRecover), exception.get(), args, kwargs, nullptr);
  } catch (const PythonError&) {
    return nullptr;
  }
}

PyObject* run_suspended(PyObject* state, PyObject* args, PyObject* kwargs) {
  const Suspension suspension(*Torch::loaded(), PyTuple_GET_ITEM(state, 0));
  return PyObject_Call(PyTuple_GET_ITEM(state, 1), args, kwargs);
}

PyObject* run_insistently(PyObject* function, PyObject* args, PyObject* kwargs) {
  constexpr int kAttempts = 100;
  PyObject* result = PyObject_Call(function, args, kwargs);
  if (result != nullptr) return result;
  const Object first = take_exception();
  for (int attempt = 1; attempt < kAttempts && result == nullptr; ++attempt) {
    result = PyObject_Call(function, args, kwargs);
    PyErr_Clear();
  }
  Py_XDECREF(result);
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(first.get())), first.get());
  return nullptr;
}

template <PyCFunctionWithKeywords kRun>
Object bound(PyObject* state) {
  static PyMethodDef method = {"samebits",
                               reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kRun)),
                               METH_VARARGS | METH_KEYWORDS, nullptr};
  return Object(PyCFunction_New(&method, state));
}

void check_keys(PyObject* tuple, Py_ssize_t count) {
  PyObject* const keys = PyTuple_GET_SIZE(tuple) == count ? PyTuple_GET_ITEM(tuple, 0) : Py_None;
  SAMEBITS_CHECK_AS(
      kType, PyTuple_Check(keys) && PyTuple_GET_SIZE(keys) <= 2 && Torch::loaded() != nullptr,
      "interception takes ", count, " arguments, of which the first is up to two of torch's keys");
}

}  // namespace

Object make_kernel(PyObject* tuple) {
  check_keys(tuple, kForIntegers);
  return bound<run_kernel>(Object(PySequence_List(tuple)).get());
}

Object make_suspended(PyObject* tuple) {
  check_keys(tuple, 2);
  return bound<run_suspended>(tuple);
}

Object make_insistent(PyObject* tuple) {
  PyObject* function = nullptr;
  if (PyArg_ParseTuple(tuple, "O", &function) == 0) throw PythonError();
  return Object(PyInstanceMethod_New(bound<run_insistently>(function).get()));
}

}  // namespace samebits::python
