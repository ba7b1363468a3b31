// Everything that the two extension modules offer. Each only registers these functions.
#pragma once

#include <Python.h>

#include <functional>
#include <string>
#include <vector>

namespace samebits::python {

struct Function {
  std::string name;
  // Takes a tuple. Returns a new reference, or null with a Python exception set.
  std::function<PyObject*(PyObject*)> call;
};

// For each operator, `name` and `raw_name`, and then the others that
// python/samebits/_nanobind.pyi documents.
std::vector<Function> module_functions();

}  // namespace samebits::python
