// Owning references to Python objects, for code that belongs to neither binding library.
#pragma once

#include <Python.h>

#include <exception>
#include <utility>

namespace samebits::python {

// Thrown when a Python exception is already set.
struct PythonError : std::exception {};

class Object {
 public:
  Object() = default;
  // Takes over a new reference. Null means that the call which gave it failed.
  explicit Object(PyObject* owned) : object_(owned) {
    if (owned == nullptr) throw PythonError();
  }
  static Object borrow(PyObject* object) { return Object(Py_NewRef(object)); }

  Object(Object&& other) noexcept : object_(other.release()) {}
  Object& operator=(Object&& other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Object() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }
  PyObject* release() { return std::exchange(object_, nullptr); }
  Object attribute(const char* name) const { return Object(PyObject_GetAttrString(object_, name)); }

 private:
  PyObject* object_ = nullptr;
};

inline Object import(const char* name) { return Object(PyImport_ImportModule(name)); }

// A string that is never freed, for names that every call looks up.
inline PyObject* intern(const char* text) {
  return Object(PyUnicode_InternFromString(text)).release();
}

}  // namespace samebits::python
