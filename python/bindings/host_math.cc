// The interpreter's calls of libm are what changes, and no Python object. So every way to them is
// covered, and Python still converts the arguments and raises its own exceptions.
#include "python/bindings/host_math.h"

#include <algorithm>
#include <cerrno>
#include <cmath>

#include "python/bindings/imports.h"
#include "python/bindings/rounded_math.h"
#include "samebits/core/error.h"

namespace samebits::python {
namespace {

thread_local PyObject* open_blocks = nullptr;

bool is_inside() { return open_blocks != nullptr && PyList_GET_SIZE(open_blocks) > 0; }

// C fixes the results at zeros, infinities, NaN and poles, and outside a domain: libm keeps those.
template <auto kOurs, auto kLibm, class... Doubles>
double either(Doubles... x) {
  if (is_inside() && ((std::isfinite(x) && x != 0) && ...)) {
    const int before = errno;  // Python would take an underflow on the way for an error.
    const double y = kOurs(x...);
    errno = before;
    if (!std::isnan(y)) return y;
  }
  return kLibm(x...);
}

// A compiler joins the two calls into this one.
void sine_and_cosine(double x, double* sine, double* cosine) {
  if (is_inside() && std::isfinite(x) && x != 0) {
    *sine = rounded::sin(x);
    *cosine = rounded::cos(x);
  } else {
    ::sincos(x, sine, cosine);
  }
}

// libm's function is called, and its address never taken: in a Python that is not position
// independent, that address is a stub of the interpreter's, which leads back here.
#define SAMEBITS_IMPORT(name, ...)                                                             \
  Import {                                                                                     \
    #name, reinterpret_cast<void*>(                                                            \
               &either<rounded::name, [](auto... x) { return std::name(x...); }, __VA_ARGS__>) \
  }

const Import kImports[] = {
    SAMEBITS_IMPORT(acos, double),        SAMEBITS_IMPORT(acosh, double),
    SAMEBITS_IMPORT(asin, double),        SAMEBITS_IMPORT(asinh, double),
    SAMEBITS_IMPORT(atan, double),        SAMEBITS_IMPORT(atan2, double, double),
    SAMEBITS_IMPORT(atanh, double),       SAMEBITS_IMPORT(cbrt, double),
    SAMEBITS_IMPORT(cos, double),         SAMEBITS_IMPORT(cosh, double),
    SAMEBITS_IMPORT(erf, double),         SAMEBITS_IMPORT(erfc, double),
    SAMEBITS_IMPORT(exp, double),         SAMEBITS_IMPORT(exp2, double),
    SAMEBITS_IMPORT(expm1, double),       SAMEBITS_IMPORT(hypot, double, double),
    SAMEBITS_IMPORT(log, double),         SAMEBITS_IMPORT(log10, double),
    SAMEBITS_IMPORT(log1p, double),       SAMEBITS_IMPORT(log2, double),
    SAMEBITS_IMPORT(pow, double, double), SAMEBITS_IMPORT(sin, double),
    SAMEBITS_IMPORT(sinh, double),        SAMEBITS_IMPORT(tan, double),
    SAMEBITS_IMPORT(tanh, double),        {"sincos", reinterpret_cast<void*>(&sine_and_cosine)},
};

}  // namespace

Object redirect_libm(PyObject* tuple) {
  PyObject* module = nullptr;
  if (PyArg_ParseTuple(tuple, "O!", &PyModule_Type, &module) == 0) throw PythonError();
  const PyModuleDef* const definition = PyModule_GetDef(module);
  SAMEBITS_CHECK_AS(kType, definition != nullptr, "redirect_libm: the module must be compiled");
  redirect_imports(definition, kImports);
  return Object::borrow(Py_None);
}

Object redirect_log(PyObject* tuple) {
  unsigned long long address = 0;
  if (PyArg_ParseTuple(tuple, "K", &address) == 0) throw PythonError();
  redirect_imports(reinterpret_cast<const void*>(address),
                   {std::ranges::find(kImports, "log", &Import::name), 1});
  return Object::borrow(Py_None);
}

Object round_math_while(PyObject* tuple) {
  PyObject* blocks = nullptr;
  if (PyArg_ParseTuple(tuple, "O!", &PyList_Type, &blocks) == 0) throw PythonError();
  Object keeper(PyCapsule_New(blocks, nullptr, [](PyObject* capsule) {
    auto* const kept = static_cast<PyObject*>(PyCapsule_GetPointer(capsule, nullptr));
    if (open_blocks == kept) open_blocks = nullptr;
    Py_DECREF(kept);
  }));
  open_blocks = Py_NewRef(blocks);
  return keeper;
}

}  // namespace samebits::python
