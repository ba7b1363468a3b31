#include "python/bindings/bridge.h"

#include <cstring>
#include <deque>
#include <new>
#include <optional>

#include "python/bindings/arguments.h"
#include "python/bindings/host_math.h"
#include "python/bindings/interception.h"
#include "python/bindings/threads.h"
#include "samebits/core/version.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/memory.h"
#include "samebits/serve/entries.h"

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
  // NOLINTNEXTLINE(bugprone-unsafe-to-allow-exceptions)
  ~WithoutGil() noexcept(false) { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

// This thread's context, for one call. torch may make another from within it, as it allocates.
class Borrowed {
 public:
  Borrowed() = default;
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() {
    context.set_executor(executor_);
    context.set_allocator(allocator_);
    context.set_stream(stream_);
  }

  Context& context = of_thread();

 private:
  static Context& of_thread() {
    thread_local Context context;
    return context;
  }

  Executor* executor_ = context.executor();
  Allocator* allocator_ = context.allocator();
  Stream stream_ = context.stream();
};

// Calls work(context) with this thread's context. Unless it is `brief`, which would not repay
// either, that has the threads and runs without the GIL.
template <class Work>
auto with_context(Arguments& arguments, bool brief, const Work& work) {
  const Borrowed borrowed;
  Context& context = borrowed.context;
  const std::shared_ptr<Executor> executor = brief ? nullptr : current_executor();
  context.set_executor(executor.get());
  context.set_isa(current_isa());
  arguments.lend_to(context);
  if (brief) return work(context);
  const WithoutGil unlocked;
  return work(context);
}

// The arguments of a frozen layer do not show how much work it is, as they lack its weights.
enum class Entry : uint8_t { kRaw, kRouted, kFrozen };

Object call(const Operator& op, PyObject* tuple, Entry entry) {
  Arguments arguments(op,
                      {PySequence_Fast_ITEMS(tuple), static_cast<size_t>(PyTuple_GET_SIZE(tuple))},
                      entry != Entry::kRaw);
  if (arguments.route() == Route::kAutograd) return Object::borrow(Py_Ellipsis);
  if (arguments.route() == Route::kLibrary) return Object::borrow(Py_NotImplemented);
  const bool brief = entry != Entry::kFrozen && arguments.are_tiny();
  return arguments.wrap(with_context(
      arguments, brief, [&](Context& context) { return op(context, arguments.values()); }));
}

template <class Items, class Text>
Object list_of(const Items& items, const Text& text) {
  Object list(PyList_New(0));
  for (const auto& item : items) {
    const Object string(PyUnicode_FromString(std::string(text(item)).c_str()));
    if (PyList_Append(list.get(), string.get()) != 0) throw PythonError();
  }
  return list;
}

Object list_operators(PyObject* /*tuple*/) {
  Object table(PyDict_New());
  for (size_t i = 0; i < operators().size(); ++i) {
    const Declaration& each = primitives().declarations()[i];
    const Object entry(Py_BuildValue("ssO", each.signature.c_str(), each.results.c_str(),
                                     each.any_dtype ? Py_True : Py_False));
    if (PyDict_SetItemString(table.get(), operators()[i].name(), entry.get()) != 0)
      throw PythonError();
  }
  return table;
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

void raise(ErrorKind kind, const char* message) {
  try {
    // Once torch is there, running out of memory is also its own kind of error.
    const Object classes =
        import(kind == ErrorKind::kMemory && Torch::loaded() != nullptr ? "samebits._torch.errors"
                                                                        : "samebits._core.errors")
            .attribute("BY_KIND");
    const Object text(PyUnicode_DecodeUTF8(message, std::strlen(message), "replace"));
    PyErr_SetObject(PyTuple_GetItem(classes.get(), static_cast<Py_ssize_t>(kind)), text.get());
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): that error is raised instead.
  }
}

// A new reference to body(), or null with a Python exception set.
template <class Body>
PyObject* guarded(const Body& body) {
  try {
    return body().release();
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): it is already set.
  } catch (const Error& error) {
    raise(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    raise(ErrorKind::kMemory, "samebits is out of memory");
  }
  return nullptr;
}

template <class Body>
Function function(std::string name, Body body) {
  return {std::move(name),
          [body](PyObject* tuple) { return guarded([&] { return body(tuple); }); }};
}

// A built-in function that owns its body, which takes the tuple of arguments.
using Body = std::function<Object(PyObject*)>;
Object as_callable(Body body) {
  static constexpr auto kHeld = [](PyObject* capsule) {
    return static_cast<Body*>(PyCapsule_GetPointer(capsule, nullptr));
  };
  static constexpr auto kCall = +[](PyObject* capsule, PyObject* tuple) {
    return guarded([&] { return (*kHeld(capsule))(tuple); });
  };
  static PyMethodDef method = {"frozen", kCall, METH_VARARGS, nullptr};
  auto owned = std::make_unique<Body>(std::move(body));
  const Object capsule(PyCapsule_New(owned.get(), nullptr, [](PyObject* c) { delete kHeld(c); }));
  static_cast<void>(owned.release());  // NOLINT(bugprone-unused-return-value)
  return Object(PyCFunction_New(&method, capsule.get()));
}

Object freeze(PyObject* tuple) {
  PyObject* tensors = nullptr;
  if (PyArg_ParseTuple(tuple, "O!", &PyDict_Type, &tensors) == 0) throw PythonError();
  StateDict weights;
  std::deque<Arguments> each;  // A weight is read as the input of a copy is.
  PyObject* key = nullptr;
  PyObject* tensor = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(tensors, &at, &key, &tensor) != 0;) {
    const Arguments& one = each.emplace_back(find_operator("copy"), std::span(&tensor, 1), true);
    if (one.route() != Route::kDirect) return Object::borrow(Py_NotImplemented);
    const char* const name = PyUnicode_AsUTF8(key);
    if (name == nullptr) throw PythonError();
    const auto* const view = std::get_if<Tensor>(one.values().data());
    SAMEBITS_CHECK_AS(kType, view != nullptr, "freeze: ", name, " must be a tensor");
    weights.insert(name, *view);
  }
  SAMEBITS_CHECK(!each.empty(), "freeze: there are no weights");
  const Device device = std::get<Tensor>(each[0].values()[0]).device;
  const Operator op = with_context(each[0], /*brief=*/false, [&](Context& context) {
    return as_operator(Recurrent(context, weights, "", device));
  });
  return as_callable([op](PyObject* given) { return call(op, given, Entry::kFrozen); });
}

// A function from a model's inputs to the tuple of its outputs.
Object as_callable(const Model& model, bool is_recorded) {
  std::vector<std::string> names;
  for (const Model::Port& port : model.inputs()) names.push_back("input '" + port.name + "'");
  names.emplace_back("like");  // A last argument may say which library the outputs are for.
  return as_callable([model, names, is_recorded](PyObject* tuple) {
    const std::span objects(PySequence_Fast_ITEMS(tuple), PyTuple_GET_SIZE(tuple));
    Arguments arguments({is_recorded ? "compile" : "Model", names}, objects, /*routed=*/false);
    if (!is_recorded) arguments.share_results();
    std::vector<TensorView> inputs;
    inputs.reserve(objects.size());
    for (size_t i = 0; i < std::min(objects.size(), model.inputs().size()); ++i) {
      const auto* const tensor = std::get_if<Tensor>(&arguments.values()[i]);
      SAMEBITS_CHECK_AS(kType, tensor != nullptr, "Model: ", names[i],
                        " must be a tensor or an array, got ", Py_TYPE(objects[i])->tp_name);
      inputs.push_back(*tensor);
    }
    const std::vector<Tensor> outputs = with_context(
        arguments, /*brief=*/false, [&](Context& context) { return model(context, inputs); });
    return arguments.wrap(Values(outputs.begin(), outputs.end()), /*unpack=*/false);
  });
}

// Calls make(context, device) for the device of a tensor or an array, with its library's stream.
template <class Make>
Model make_model(PyObject* like, const Make& make) {
  Arguments arguments(find_operator("copy"), {&like, 1}, /*routed=*/false);
  const auto* const tensor = std::get_if<Tensor>(arguments.values().data());
  SAMEBITS_CHECK_AS(kType, tensor != nullptr, "Model: like must be a tensor or an array");
  arguments.share_results();
  return with_context(arguments, /*brief=*/false,
                      [&](Context& context) { return make(context, tensor->device); });
}

Object ports_of(const std::vector<Model::Port>& ports, const Arguments& converter) {
  Object list(PyList_New(0));
  for (const auto& [name, dtype, shape] : ports) {
    const Object entry(Py_BuildValue("ysO", name.c_str(), std::string(info(dtype).name).c_str(),
                                     converter.wrap(Values{shape}).get()));
    if (PyList_Append(list.get(), entry.get()) != 0) throw PythonError();
  }
  return list;
}

Object load_model(PyObject* tuple) {
  const char* path = nullptr;
  PyObject* like = nullptr;
  long long limit = 0;
  if (PyArg_ParseTuple(tuple, "yOL", &path, &like, &limit) == 0) throw PythonError();
  const Model model = make_model(
      like, [&](Context& context, Device device) { return Model(context, path, device, limit); });
  const Arguments converter({"Model", {}}, {}, /*routed=*/false);
  return Object(PyTuple_Pack(3, as_callable(model, /*is_recorded=*/false).get(),
                             ports_of(model.inputs(), converter).get(),
                             ports_of(model.outputs(), converter).get()));
}

Object check_program(PyObject* tuple) {
  const char* text = nullptr;
  if (PyArg_ParseTuple(tuple, "s", &text) == 0) throw PythonError();
  RecordedModel::check(text);
  return Object::borrow(Py_None);
}

Object load_program(PyObject* tuple) {
  const char* text = nullptr;
  PyObject* like = nullptr;
  if (PyArg_ParseTuple(tuple, "sO", &text, &like) == 0) throw PythonError();
  const Model model = make_model(like, [&](Context& context, Device device) {
    return RecordedModel::from(context, text, device);
  });
  return as_callable(model, /*is_recorded=*/true);
}

}  // namespace

std::vector<Function> module_functions() {
  std::vector<Function> functions = {
      function("operators", list_operators),  function("configure", configure),
      function("describe", describe),         function("freeze", freeze),
      function("kernel", make_kernel),        function("suspended", make_suspended),
      function("insistent", make_insistent),  function("redirect_libm", redirect_libm),
      function("redirect_log", redirect_log), function("round_math_while", round_math_while)};
  functions.push_back(function("load_model", load_model));
  functions.push_back(function("load_program", load_program));
  functions.push_back(function("check_program", check_program));
  for (const Operator& op : operators()) {
    for (const Entry entry : {Entry::kRouted, Entry::kRaw}) {
      functions.push_back(
          function(std::string(entry == Entry::kRaw ? "raw_" : "") + op.name(),
                   [&op, entry](PyObject* tuple) { return call(op, tuple, entry); }));
    }
  }
  return functions;
}

}  // namespace samebits::python
