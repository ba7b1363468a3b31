#include "python/bindings/arguments.h"

#include <algorithm>
#include <cstdlib>

#include "samebits/core/dlpack.h"
#include "samebits/kernels/job.h"

namespace samebits::python {
namespace {

std::string text_of(PyObject* string) {
  Py_ssize_t size = 0;
  const char* const text = PyUnicode_AsUTF8AndSize(string, &size);
  if (text == nullptr) throw PythonError();
  return {text, static_cast<size_t>(size)};
}

bool is_bfloat16(const Object& numpy_dtype) {
  const Object name_of = import("samebits._core.dtypes").attribute("name_of");
  return text_of(Object(PyObject_CallOneArg(name_of.get(), numpy_dtype.get())).get()) == "bfloat16";
}

template <class... Functions>
struct Overloaded : Functions... {
  using Functions::operator()...;
};
template <class... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace

Arguments::Arguments(Signature signature, std::span<PyObject* const> objects, bool routed)
    : signature_(signature), torch_(Torch::loaded()), routed_(routed) {
  SAMEBITS_CHECK_AS(kType, objects.size() <= signature.parameters.size(), signature.name,
                    ": takes at most ", signature.parameters.size(), " arguments, got ",
                    objects.size());
  if (routed && torch_ != nullptr) {
    for (PyObject* const object : objects) {
      if (!torch_->is_tensor(object)) continue;
      if (!std::exchange(has_torch_tensor_, true)) route_ = torch_->route();
      if (route_ != Route::kLibrary) route_ = std::max(route_, torch_->route(object));
    }
  }
  // A call that needs autograd still looks at each tensor, which may need more than that.
  values_.reserve(objects.size());
  for (size_t index = 0; index < objects.size() && route_ != Route::kLibrary; ++index) {
    // A Value is large, so this lets the vector build it in place.
    struct Converted {
      operator Value() const { return self->convert(object, index); }  // NOLINT(*-explicit-*)
      Arguments* self;
      PyObject* object;
      size_t index;
    };
    values_.emplace_back(Converted{this, objects[index], index});
  }
}

Value Arguments::convert(PyObject* object, size_t index) {
  if (object == Py_None) return {};
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_CheckExact(object) || PyFloat_CheckExact(object)) return convert_number(object, index);
  if (PyUnicode_Check(object)) return text_of(object);
  if (PyTuple_Check(object) || PyList_Check(object)) {
    const Object items(PySequence_Tuple(object));
    Dims dims;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items.get()); ++i) {
      PyObject* const item = PyTuple_GET_ITEM(items.get(), i);
      SAMEBITS_CHECK_AS(kType, PyIndex_Check(item) != 0 && i < kMaxRank, signature_.name, ": ",
                        name(index), " cannot be this ", Py_TYPE(object)->tp_name,
                        "; data must be a tensor or an array, and dims at most ", kMaxRank,
                        " integers");
      const Value number = convert_number(item, index);
      SAMEBITS_CHECK(std::holds_alternative<int64_t>(number), signature_.name, ": ", name(index),
                     " holds an integer that does not fit int64");
      dims.push_back(std::get<int64_t>(number));
    }
    return dims;
  }

  if (is_out(index)) out_ = object;
  if (const Producer producer = Producer::of(object))
    return convert_tensor(object, producer, index);
  SAMEBITS_CHECK_AS(kRuntime, torch_ == nullptr || !torch_->is_tensor(object), signature_.name,
                    ": samebits needs torch 2.11 or newer");
  static PyObject* const kDlpack = intern("__dlpack__");
  if (PyObject_HasAttr(object, kDlpack) != 0) return convert_array(object, index);
  return convert_number(object, index);
}

Value Arguments::convert_number(PyObject* object, size_t index) const {
  if (PyIndex_Check(object) != 0) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (PyErr_Occurred() != nullptr) throw PythonError();
    if (overflow == 0) return value;
    const Object whole(PyNumber_Index(object));
    const Object high(PyNumber_Rshift(whole.get(), Object(PyLong_FromLong(64)).get()));
    const int64_t top = PyLong_AsLongLongAndOverflow(high.get(), &overflow);
    const Int128 large = Int128{top} << 64 | PyLong_AsUnsignedLongLongMask(whole.get());
    SAMEBITS_CHECK(overflow == 0 && top >= -1 && large <= Int128{1} << 64, signature_.name, ": ",
                   name(index), " does not fit 64 bits");
    return LargeInteger{large};
  }
  const PyNumberMethods* const number = Py_TYPE(object)->tp_as_number;
  SAMEBITS_CHECK_AS(
      kType, number != nullptr && number->nb_float != nullptr && !PyComplex_Check(object),
      signature_.name, ": ", name(index), " cannot be of type ", Py_TYPE(object)->tp_name);
  const double value = PyFloat_AsDouble(object);
  if (PyErr_Occurred() != nullptr) throw PythonError();
  return value;
}

void Arguments::refuse_export(size_t index) const {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  const std::string reason = text_of(Object(PyObject_Str(Object(value).get())).get());
  internal::fail(
      ErrorKind::kType, signature_.name, ": ", name(index),
      " is not a dense tensor that samebits can use: ", reason.substr(0, reason.find('\n')));
}

Value Arguments::convert_tensor(PyObject* object, const Producer& producer, size_t index) {
  const bool from_torch = torch_ != nullptr && torch_->is_tensor(object);
  DLTensor exported{};
  try {
    exported = producer.view(object);
  } catch (const PythonError&) {
    if (!(routed_ && from_torch)) refuse_export(index);
    PyErr_Clear();
    route_ = Route::kLibrary;  // A meta tensor, perhaps.
    return {};
  }
  const TensorView view = from_dlpack(exported, signature_.name, name(index));
  if (from_torch) {
    // A tensor of zeros can have no memory, and autocast widens half precision on the way in.
    if (routed_ && ((view.data == nullptr && view.numel() > 0) ||
                    (is_half(view.dtype) && torch_->autocasts()))) {
      route_ = Route::kLibrary;
    }
    if (route_ != Route::kDirect) return {};
    if (view.numel() > 0 && torch_->is_lazy(object, info(view.dtype).kind == DTypeKind::kComplex)) {
      SAMEBITS_CHECK(!is_out(index), signature_.name,
                     ": out cannot be a negated or conjugated view");
      return convert_tensor(held_.emplace_back(torch_->resolve(object)).get(), producer, index);
    }
  }
  if (!producer_ || (view.device.is_cuda() && !device_.is_cuda())) {
    producer_ = producer;
    is_torchs_ = from_torch;
    device_ = view.device;
  }
  return Value(std::in_place_type<Tensor>, view, nullptr);
}

Value Arguments::convert_array(PyObject* object, size_t index) {
  const bool is_numpy = std::string_view(Py_TYPE(object)->tp_name) == "numpy.ndarray";
  SAMEBITS_CHECK_AS(kType, is_numpy || PyObject_HasAttrString(object, "mask") == 0, signature_.name,
                    ": ", name(index), " is a masked array; fill it first");
  const bool has_array_interface =
      is_numpy || PyObject_HasAttrString(object, "__array_interface__") != 0;
  try {
    try {
      held_.push_back(export_capsule(object));
    } catch (const PythonError&) {
      if (!has_array_interface) throw;
      PyErr_Clear();
      Object dtype = Object::borrow(object).attribute("dtype");
      if (is_bfloat16(dtype)) {  // NumPy exports only its own dtypes.
        bfloat16_ = std::move(dtype);
        const Object bits(PyObject_CallMethod(object, "view", "s", "uint16"));
        Value value = convert_array(bits.get(), index);
        std::get<Tensor>(value).dtype = DType::kBFloat16;
        return value;
      }
      // DLPack cannot describe another byte order, or strides that are not whole elements.
      const Object native(PyObject_CallMethod(dtype.get(), "newbyteorder", "s", "="));
      const Object array =
          is_out(index) ? Object::borrow(object)
                        : Object(PyObject_CallMethod(object, "astype", "Os", native.get(), "C"));
      held_.push_back(export_capsule(array.get()));
    }
  } catch (const PythonError&) {
    refuse_export(index);
  }
  const DLManagedTensorVersioned& managed = contents(held_.back());
  SAMEBITS_CHECK(!is_out(index) || (managed.flags & (DLPACK_FLAG_BITMASK_READ_ONLY |
                                                     DLPACK_FLAG_BITMASK_IS_COPIED)) == 0,
                 signature_.name, ": out is read-only");
  const TensorView view = from_dlpack(managed.dl_tensor, signature_.name, name(index));
  SAMEBITS_CHECK_AS(kType, !view.device.is_cuda(), signature_.name, ": ", name(index), " is a ",
                    Py_TYPE(object)->tp_name, " on a GPU; pass torch.from_dlpack of it");
  return Tensor(view, nullptr);
}

bool Arguments::are_tiny() const {
  constexpr int64_t kLimit = 4096;
  const auto capped = [](int64_t size) {
    return -kLimit < size && size < kLimit ? std::max<int64_t>(std::abs(size), 1) : kLimit;
  };
  const auto product = [&](const Dims& dims) {
    int64_t count = 1;
    for (const int64_t size : dims) count = capped(count * capped(size));
    return count;
  };
  int64_t total = 0;  // Any integer may be a size of the result.
  for (const Value& value : values_) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      total += product(tensor->shape);
    } else if (const auto* size = std::get_if<int64_t>(&value)) {
      total += capped(*size);
    } else if (const auto* dims = std::get_if<Dims>(&value)) {
      total += product(*dims);
    } else if (!std::holds_alternative<Tensor>(values_[0]) &&
               !std::holds_alternative<std::string>(values_[0])) {
      return false;  // A range with such an end or step may have any length.
    }
  }
  return !device_.is_cuda() && total < kLimit;
}

void Arguments::lend_to(Context& context) {
  Allocator* const for_others = device_.is_cuda() ? &producer_ : nullptr;
  context.set_allocator(is_torchs_ ? &torch_->results() : for_others);
  context.set_stream(device_.is_cuda() ? producer_.stream(device_) : nullptr);
}

Object Arguments::wrap_array(Tensor tensor) const {
  if (tensor.dtype != DType::kBFloat16) return wrap_for_numpy(tensor);
  tensor.dtype = DType::kUInt16;
  const Object dtype = bfloat16_.get() != nullptr
                           ? Object::borrow(bfloat16_.get())
                           : import("samebits._core.dtypes").attribute("BFLOAT16");
  return Object(PyObject_CallMethod(wrap_for_numpy(tensor).get(), "view", "O", dtype.get()));
}

Object Arguments::wrap(const Value& result) const {
  return std::visit(
      Overloaded{[](std::monostate) { return Object::borrow(Py_None); },
                 [](bool value) { return Object(PyBool_FromLong(value ? 1 : 0)); },
                 [](int64_t value) { return Object(PyLong_FromLongLong(value)); },
                 [](LargeInteger large) {
                   return Object(PyLong_FromUnsignedLongLong(static_cast<uint64_t>(large.value)));
                 },
                 [](double value) { return Object(PyFloat_FromDouble(value)); },
                 [](const std::string& text) {
                   return Object(PyUnicode_FromStringAndSize(text.data(), std::ssize(text)));
                 },
                 [&](const Dims& dims) {
                   return wrap(Values(dims.begin(), dims.end()), /*unpack=*/false);
                 },
                 [&](const Tensor& tensor) {
                   if (out_ == nullptr && is_torchs_) return torch_->results().wrap(tensor);
                   if (out_ == nullptr)
                     return producer_ ? producer_.wrap(tensor) : wrap_array(tensor);
                   // A private primitive writes for an operator of torch's, which has done this.
                   if (signature_.name[0] != '_' && torch_ != nullptr && torch_->is_tensor(out_))
                     torch_->bump_version(out_);
                   return Object::borrow(out_);
                 }},
      result);
}

Object Arguments::wrap(const Values& results, bool unpack) const {
  if (unpack && results.size() == 1) return wrap(results[0]);
  Object tuple(PyTuple_New(std::ssize(results)));
  for (size_t i = 0; i < results.size(); ++i) {
    PyTuple_SET_ITEM(tuple.get(), i, wrap(results[i]).release());
  }
  return tuple;
}

}  // namespace samebits::python
