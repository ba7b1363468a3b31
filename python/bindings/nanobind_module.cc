#include <nanobind/nanobind.h>

#include "python/bindings/bridge.h"

namespace nb = nanobind;

NB_MODULE(_nanobind, module) {
  for (const samebits::python::Function& function : samebits::python::module_functions()) {
    module.def(function.name.c_str(), [call = function.call](const nb::args& arguments) {
      PyObject* const result = call(arguments.ptr());
      if (result == nullptr) throw nb::python_error();
      return nb::steal(result);
    });
  }
}
