// Keeps Python's own arithmetic off libm, on the threads that are inside `reproducible()`.
#pragma once

#include "python/bindings/object.h"

namespace samebits::python {

// Each takes a tuple of arguments. python/samebits/_nanobind.pyi documents them.
Object redirect_libm(PyObject* tuple);
Object redirect_log(PyObject* tuple);
Object round_math_while(PyObject* tuple);

}  // namespace samebits::python
