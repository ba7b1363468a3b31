// The Python module _producer: the emulator's controls, and DeviceArray as a producer for DLPack's
// exchange API.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <tuple>
#include <utility>

#include "tests/emulator/device_array.h"
#include "tests/emulator/emulator.h"

namespace samebits::emulator {
namespace {

namespace nb = nanobind;

constexpr DLPackVersion kVersion = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};

DLManagedTensorVersioned* manage(DeviceArray array) {
  auto* owner = new DeviceArray(std::move(array));
  const auto release = [](DLManagedTensorVersioned* self) {
    delete static_cast<DeviceArray*>(self->manager_ctx);
    delete self;
  };
  return new DLManagedTensorVersioned{kVersion, owner, release, 0, owner->view()};
}

// The exchange API is only ever looked up on an object's own type, so this cannot fail.
const DeviceArray& array_of(void* object) {
  return *nb::inst_ptr<DeviceArray>(static_cast<PyObject*>(object));
}

DeviceArray empty_like(const DLTensor& like) {
  return {{like.shape, like.shape + like.ndim}, like.dtype, like.device.device_id};
}

int allocate(DLTensor* like, DLManagedTensorVersioned** out, void* context,
             void (*set_error)(void*, const char*, const char*)) {
  try {
    if (like->device.device_type != kDLCUDA) throw std::invalid_argument("not a CUDA device");
    *out = manage(empty_like(*like));
    return 0;
  } catch (const std::exception& error) {
    set_error(context, "MemoryError", error.what());
    return -1;
  }
}

int export_managed(void* object, DLManagedTensorVersioned** out) {
  *out = manage(array_of(object));
  return 0;
}

int import_managed(DLManagedTensorVersioned* tensor, void** out) {
  *out = nb::cast(DeviceArray::adopt(tensor)).release().ptr();
  return 0;
}

int export_view(void* object, DLTensor* out) {
  *out = array_of(object).view();
  return 0;
}

int work_stream(DLDeviceType /*type*/, int32_t device, void** out) {
  *out = array_stream(device);
  return 0;
}

DLPackExchangeAPI exchange_api = {{kVersion, nullptr}, allocate,    export_managed,
                                  import_managed,      export_view, work_stream};

DeviceArray upload(const nb::ndarray<nb::ro, nb::device::cpu>& host, int device, bool bfloat16) {
  const uint8_t code = bfloat16 ? uint8_t{kDLBfloat} : host.dtype().code;
  return DeviceArray::upload({.data = const_cast<void*>(host.data()),
                              .device = {kDLCPU, 0},
                              .ndim = static_cast<int32_t>(host.ndim()),
                              .dtype = {code, host.dtype().bits, host.dtype().lanes},
                              .shape = const_cast<int64_t*>(host.shape_ptr()),
                              .strides = const_cast<int64_t*>(host.stride_ptr()),
                              .byte_offset = 0},
                             device);
}

nb::tuple shape(const DeviceArray& array) {
  const DLTensor view = array.view();
  return nb::tuple(nb::cast(std::vector<int64_t>(view.shape, view.shape + view.ndim)));
}

}  // namespace

NB_MODULE(_producer, module) {
  nb::class_<DeviceArray>(module, "DeviceArray")
      .def_static("upload", upload)
      .def_static("empty_like", [](const DeviceArray& array) { return empty_like(array.view()); })
      .def("download",
           [](const DeviceArray& array, const nb::ndarray<nb::c_contig, nb::device::cpu>& to) {
             array.download(to.data());
           })
      .def_prop_ro("shape", shape)
      .def_prop_ro("dlpack_dtype",
                   [](const DeviceArray& array) {
                     return std::tuple(array.view().dtype.code, array.view().dtype.bits);
                   })
      .def("__dlpack_device__",
           [](const DeviceArray& array) {
             return std::tuple(int{kDLCUDA}, array.view().device.device_id);
           })
      .attr("__dlpack_c_exchange_api__") = nb::capsule(&exchange_api, "dlpack_exchange_api");
  nb::class_<Traffic>(module, "Traffic")
      .def_ro("blocks", &Traffic::blocks)
      .def_ro("instructions", &Traffic::instructions)
      .def_ro("bytes", &Traffic::bytes)
      .def_ro("sectors", &Traffic::sectors)
      .def_ro("least_sectors", &Traffic::least_sectors)
      .def_ro("passes", &Traffic::passes)
      .def_ro("least_passes", &Traffic::least_passes);
  module.def("start_counting", start_counting);
  module.def("stop_counting", stop_counting);
  module.def("take_findings", take_findings);
  module.def("launch_counts", launch_counts);
  module.def("instruction_outcomes", instruction_outcomes);
  module.def("synchronisations", synchronisations);
  module.def("live_allocations", live_allocations);
  module.def("set_multiprocessors", set_multiprocessors);
  module.def("current_device", current_device);
}

}  // namespace samebits::emulator
