#include "python/bindings/bridge.h"

#include <new>
#include <optional>

#include "python/bindings/arguments.h"
#include "python/bindings/threads.h"
#include "samebits/core/version.h"
#include "samebits/ops/memory.h"

namespace samebits::python {
namespace {

std::optional<Isa> chosen_isa;  // Guarded by the GIL.

Isa current_isa() { return chosen_isa ? *chosen_isa : default_isa(); }

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  // Python may end a daemon thread in here by unwinding it.
  ~WithoutGil() noexcept(false) { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

Object call(const Operator& op, PyObject* tuple, bool routed) {
  Arguments arguments(
      op, {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))}, routed);
  if (arguments.route() == Route::kAutograd) return Object::borrow(Py_Ellipsis);
  if (arguments.route() == Route::kLibrary) return Object::borrow(Py_NotImplemented);

  thread_local Context context;
  const std::shared_ptr<Executor> executor = current_executor();
  context.set_executor(executor.get());
  context.set_isa(current_isa());
  arguments.lend_to(context);
  Values results;
  {
    const WithoutGil unlocked;
    results = op(context, arguments.values());
  }
  return arguments.wrap(results);
}

template <class Items, class Text>
Object list_of(const Items& items, const Text& text) {
  Object list(PyList_New(0));
  for (const auto& item : items) {
    const std::string string(text(item));
    if (PyList_Append(list.get(), Object(PyUnicode_FromString(string.c_str())).get()) != 0) {
      throw PythonError();
    }
  }
  return list;
}

Object list_operators(PyObject* /*tuple*/) {
  return list_of(operators(), std::mem_fn(&Operator::name));
}

Object configure(PyObject* tuple) {
  int threads = 0;
  const char* isa = nullptr;
  if (PyArg_ParseTuple(tuple, "iz", &threads, &isa) == 0) throw PythonError();
  chosen_isa = isa != nullptr ? parse_isa(isa) : default_isa();
  set_threads(threads);
  return Object::borrow(Py_None);
}

Object describe(PyObject* /*tuple*/) {
  return Object(Py_BuildValue("{sssisssOsisOsO}", "version", kVersion, "numerics", kNumericsVersion,
                              "isa", std::string(isa_name(current_isa())).c_str(), "isas",
                              list_of(supported_isas(), isa_name).get(), "threads",
                              current_executor()->threads(), "cuda",
                              list_of(cuda_devices(), std::identity()).get(), "built_with_cuda",
                              built_with_cuda() ? Py_True : Py_False));
}

void raise(ErrorKind kind, std::string_view message) {
  try {
    const Object classes = import("samebits._errors").attribute("BY_KIND");
    const Object text(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "replace"));
    PyErr_SetObject(PyTuple_GetItem(classes.get(), static_cast<Py_ssize_t>(kind)), text.get());
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): that error is raised instead.
  }
}

template <class Body>
Function function(std::string name, Body body) {
  return {std::move(name), [body](PyObject* tuple) -> PyObject* {
            try {
              return body(tuple).release();
            } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): it is already set.
            } catch (const Error& error) {
              raise(error.kind(), error.what());
            } catch (const std::bad_alloc&) {
              raise(ErrorKind::kMemory, "samebits is out of memory");
            }
            return nullptr;
          }};
}

}  // namespace

std::vector<Function> module_functions() {
  std::vector<Function> functions = {function("operators", list_operators),
                                     function("configure", configure),
                                     function("describe", describe)};
  for (const Operator& op : operators()) {
    for (const bool routed : {true, false}) {
      functions.push_back(
          function(std::string(routed ? "" : "raw_") + op.name(),
                   [&op, routed](PyObject* tuple) { return call(op, tuple, routed); }));
    }
  }
  return functions;
}

}  // namespace samebits::python
