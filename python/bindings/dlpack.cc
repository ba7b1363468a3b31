#include "python/bindings/dlpack.h"

#include <string>

#include "samebits/core/dlpack.h"

namespace samebits::python {
namespace {

constexpr const char* kCapsuleName = "dltensor_versioned";

void release_unused(PyObject* capsule) {
  // A consumer renames the capsule when it takes the tensor over.
  if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
  auto* const managed =
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  managed->deleter(managed);
}

// numpy.from_dlpack takes an object with a `__dlpack__` method. A capsule is handed over in one.
struct Handover {
  PyObject_HEAD PyObject* capsule;
};

PyTypeObject* handover_type() {
  constexpr auto kGive = +[](PyObject* self, PyObject* const*, Py_ssize_t, PyObject*) {
    return Py_NewRef(reinterpret_cast<Handover*>(self)->capsule);
  };
  static PyMethodDef methods[] = {
      {"__dlpack__", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kGive)),
       METH_FASTCALL | METH_KEYWORDS, nullptr},
      {}};
  static PyType_Slot slots[] = {{Py_tp_methods, methods}, {}};
  static PyType_Spec spec = {"samebits._Handover", sizeof(Handover), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  return reinterpret_cast<PyTypeObject*>(Object(PyType_FromSpec(&spec)).release());
}

}  // namespace

Producer Producer::of_type(PyObject* type) {
  // The last type that had the API, and the last that lacked it. Both are held, so that their
  // addresses stay theirs. Guarded by the GIL.
  static PyObject* types[2] = {};
  static Producer producers[2];
  for (int i = 0; i < 2; ++i) {
    if (type == types[i]) return producers[i];
  }
  static PyObject* const kName = intern("__dlpack_c_exchange_api__");
  Producer producer;
  if (PyObject* const found = PyObject_GetAttr(type, kName)) {
    const Object capsule(found);
    auto* header =
        static_cast<DLPackExchangeAPIHeader*>(PyCapsule_GetPointer(found, "dlpack_exchange_api"));
    while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION) {
      header = header->prev_api;
    }
    producer.api_ = reinterpret_cast<const DLPackExchangeAPI*>(header);
    if (producer && producer.api_->dltensor_from_py_object_no_sync == nullptr) producer = {};
  }
  PyErr_Clear();
  Py_XSETREF(types[producer ? 0 : 1], Py_NewRef(type));
  return producers[producer ? 0 : 1] = producer;
}

DLTensor Producer::view(PyObject* object) const {
  DLTensor tensor{};
  if (api_->dltensor_from_py_object_no_sync(object, &tensor) != 0) throw PythonError();
  return tensor;
}

Object Producer::wrap(const Tensor& tensor) const {
  void* object = nullptr;
  if (api_->managed_tensor_to_py_object_no_sync(to_dlpack(tensor), &object) != 0)
    throw PythonError();
  return Object(static_cast<PyObject*>(object));
}

Stream Producer::stream(Device device) const {
  Stream stream = nullptr;
  if (api_->current_work_stream(kDLCUDA, device.index, &stream) != 0) throw PythonError();
  return stream;
}

std::shared_ptr<void> Producer::allocate(size_t bytes, Device device, Stream /*stream*/) {
  if (!device.is_cuda()) return allocate_on_cpu(bytes);
  auto size = static_cast<int64_t>(bytes);
  DLTensor prototype = {nullptr, {kDLCUDA, device.index}, 1, {kDLUInt, 8, 1}, &size, nullptr, 0};
  DLManagedTensorVersioned* managed = nullptr;
  std::string reason;
  const int status = api_->managed_tensor_allocator(
      &prototype, &managed, &reason,
      [](void* to, const char*, const char* message) { *static_cast<std::string*>(to) = message; });
  SAMEBITS_CHECK_AS(kMemory, status == 0, "cannot allocate ", bytes, " bytes on ", device, ": ",
                    reason);
  return {static_cast<char*>(managed->dl_tensor.data) + managed->dl_tensor.byte_offset,
          [managed](void*) { managed->deleter(managed); }};
}

Object export_capsule(PyObject* object) {
  static PyObject* const kMethod = intern("__dlpack__");
  static PyObject* const kKeywords = Object(PyTuple_Pack(1, intern("max_version"))).release();
  static PyObject* const kVersion =
      Object(Py_BuildValue("(ii)", DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION)).release();
  PyObject* const arguments[] = {object, kVersion};
  Object capsule(PyObject_VectorcallMethod(kMethod, arguments, 1, kKeywords));
  if (PyCapsule_IsValid(capsule.get(), kCapsuleName) == 0 ||
      contents(capsule).version.major != DLPACK_MAJOR_VERSION) {
    PyErr_SetString(PyExc_BufferError, "it does not support DLPack 1");
    throw PythonError();
  }
  return capsule;
}

const DLManagedTensorVersioned& contents(const Object& capsule) {
  return *static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.get(), kCapsuleName));
}

Object wrap_for_numpy(const Tensor& tensor) {
  static PyTypeObject* const kType = handover_type();
  static PyObject* from_dlpack =
      nullptr;  // Not a static's initialiser: importing can drop the GIL.
  if (from_dlpack == nullptr) from_dlpack = import("numpy").attribute("from_dlpack").release();
  const Object handover(PyType_GenericAlloc(kType, 0));
  const Object capsule(PyCapsule_New(to_dlpack(tensor), kCapsuleName, release_unused));
  reinterpret_cast<Handover*>(handover.get())->capsule = capsule.get();
  return Object(PyObject_CallOneArg(from_dlpack, handover.get()));
}

}  // namespace samebits::python
