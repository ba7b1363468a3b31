// The part of `reproducible()` that runs on every call of an operator.
#pragma once

#include "python/bindings/object.h"

namespace samebits::python {

// Each takes a tuple of arguments. python/samebits/_nanobind.pyi documents them.
Object make_kernel(PyObject* tuple);
Object make_suspended(PyObject* tuple);
Object make_insistent(PyObject* tuple);

}  // namespace samebits::python
