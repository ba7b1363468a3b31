#include <pybind11/pybind11.h>

#include "python/bindings/bridge.h"

namespace py = pybind11;

PYBIND11_MODULE(_pybind11, module) {
  for (const samebits::python::Function& function : samebits::python::module_functions()) {
    module.def(function.name.c_str(), [call = function.call](const py::args& arguments) {
      PyObject* const result = call(arguments.ptr());
      if (result == nullptr) throw py::error_already_set();
      return py::reinterpret_steal<py::object>(result);
    });
  }
}
