// The stand-in for libcudart. A call that is not here fails to link.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "tests/emulator/fault.h"
#include "tests/emulator/machine.h"

namespace samebits::emulator {
namespace {

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
};

thread_local int selected_device = 0;
// A device's context is the address of its flag, which says whether this thread has selected it.
thread_local std::array<bool, kDevices> has_context = {};
thread_local bool* current_context = nullptr;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::string last_finding;
thread_local std::vector<Configuration> configurations;

// Runs one runtime call. A Fault becomes a finding and the error `on_fault`.
template <typename Body>
cudaError_t call(const char* name, cudaError_t on_fault, Body body) {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  try {
    body(machine);
    return cudaSuccess;
  } catch (const Fault& fault) {
    last_finding = machine.findings.emplace_back(concat(name, ": ", fault.what()));
    return last_error = on_fault;
  }
}

void check_device(int device) {
  if (device < 0 || device >= kDevices) fail("there is no device ", device);
}

Stream& find_stream(Machine& machine, cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy)
    return machine.default_streams[selected_device];
  for (Stream& stream : machine.streams) {
    if (reinterpret_cast<cudaStream_t>(&stream) == handle) return stream;
  }
  fail(handle, " is not a stream");
}

// The stream, with one more piece of work on it.
Stream& submit(Machine& machine, cudaStream_t handle) {
  Stream& stream = find_stream(machine, handle);
  ++stream.submitted;
  return stream;
}

std::pair<Allocation&, int64_t> claim(Machine& machine, const void* pointer, size_t count,
                                      const Stream& stream, bool writes) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  Allocation& allocation = machine.heap.find(address);
  check_bounds(allocation.offset_of(address), count, allocation.size());
  allocation.claim(stream, writes);
  return {allocation, allocation.offset_of(address)};
}

cudaError_t launch(const void* stub, const Configuration& with, void** arguments,
                   bool cooperative) {
  return call("launch", cudaErrorLaunchFailure, [&](Machine& machine) {
    const Stream& stream = submit(machine, with.stream);
    if (stream.device != selected_device) {
      fail("wrong device: the stream is on device ", stream.device, " but device ", selected_device,
           " is current");
    }
    const auto extent = [](dim3 size) { return Extent{size.x, size.y, size.z}; };
    machine.launch(machine.function(stub),
                   {extent(with.grid), extent(with.block), with.shared, cooperative, arguments},
                   stream);
  });
}

cudaDeviceProp properties(const Machine& machine, int device) {
  check_device(device);
  cudaDeviceProp p = {};
  std::strcpy(p.name, "Emulated GPU");
  p.major = 8;
  p.warpSize = kWarpSize;
  p.multiProcessorCount = machine.multiprocessors;
  p.maxThreadsPerBlock = limits::kThreadsPerBlock;
  p.maxThreadsPerMultiProcessor = limits::kThreadsPerMultiprocessor;
  p.sharedMemPerBlock = limits::kSharedPerBlock;
  p.sharedMemPerBlockOptin = limits::kSharedPerBlockOptIn;
  p.sharedMemPerMultiprocessor = limits::kSharedPerMultiprocessor;
  p.cooperativeLaunch = 1;
  p.memoryPoolsSupported = 1;
  return p;
}

size_t attribute(const cudaDeviceProp& p, cudaDeviceAttr which) {
  const std::pair<cudaDeviceAttr, size_t> known[] = {
      {cudaDevAttrComputeCapabilityMajor, p.major},
      {cudaDevAttrComputeCapabilityMinor, p.minor},
      {cudaDevAttrWarpSize, p.warpSize},
      {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
      {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
      {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
      {cudaDevAttrCooperativeLaunch, p.cooperativeLaunch},
      {cudaDevAttrMemoryPoolsSupported, p.memoryPoolsSupported}};
  for (const auto& [name, value] : known) {
    if (name == which) return value;
  }
  fail("unknown device attribute ", which);
}

}  // namespace

bool has_made_context(int device) { return has_context[device]; }

extern "C" {

// What nvcc's host code calls, as declared in its crt/host_runtime.h and crt/device_functions.h.

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void** /*binary*/) {}
void __cudaUnregisterFatBinary(void** /*binary*/) {}
char __cudaInitModule(void** /*binary*/) { return 1; }

// Device variables are constant tables, which come with the PTX.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void** binary, const char* stub, char* /*device_function*/,
                            const char* name, int, uint3*, uint3*, dim3*, dim3*, int*) {
  call(__func__, cudaErrorUnknown,
       [&](Machine& machine) { machine.functions[stub] = {binary, name}; });
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  configurations.push_back({grid, block, shared, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream) {
  *grid = configurations.back().grid;
  *block = configurations.back().block;
  *shared = configurations.back().shared;
  *static_cast<cudaStream_t*>(stream) = configurations.back().stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared, cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

// Launches.

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                             size_t shared, cudaStream_t stream) {
  return launch(stub, {grid, block, shared, stream}, arguments, /*cooperative=*/false);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                                        size_t shared, cudaStream_t stream) {
  return launch(stub, {grid, block, shared, stream}, arguments, /*cooperative=*/true);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                void** arguments) {
  bool cooperative = false;
  const cudaError_t error = call(__func__, cudaErrorNotSupported, [&](Machine&) {
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      const cudaLaunchAttribute& option = config->attrs[i];
      if (option.id != cudaLaunchAttributeCooperative) fail("unknown launch attribute ", option.id);
      cooperative = option.val.cooperative != 0;
    }
  });
  if (error != cudaSuccess) return error;
  return launch(stub, {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream},
                arguments, cooperative);
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute which, int value) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) fail("unknown attribute ", which);
    Function& function = machine.function(stub);
    const size_t fixed = machine.kernel(function).bytes_in(Space::kShared);
    if (value < 0 || fixed + value > limits::kSharedPerBlockOptIn) {
      fail("launch limit: ", fixed, " + ", value, " bytes of shared memory");
    }
    function.dynamic_shared_limit[selected_device] = value;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* stub,
                                                          int threads, size_t shared) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    *blocks = machine.occupancy(machine.function(stub), threads, shared);
  });
}

// What the typed overload in cuda_runtime.h calls. The flags concern only caching.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* stub,
                                                                   int threads, size_t shared,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared);
}

// Devices.

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = selected_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return call(__func__, cudaErrorInvalidDevice, [&](Machine&) {
    check_device(device);
    selected_device = device;
    current_context = &has_context[device];
    *current_context = true;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** address, unsigned /*version*/,
                                             unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*status*/) {
  const auto get = +[](void** context) {
    *context = current_context;
    return 0;
  };
  const auto set = +[](void* context) {
    current_context = static_cast<bool*>(context);
    selected_device =
        context == nullptr ? 0 : static_cast<int>(current_context - has_context.data());
    return 0;
  };
  *address = std::strcmp(name, "cuCtxGetCurrent") == 0   ? reinterpret_cast<void*>(get)
             : std::strcmp(name, "cuCtxSetCurrent") == 0 ? reinterpret_cast<void*>(set)
                                                         : nullptr;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* result, int device) {
  return call(__func__, cudaErrorInvalidDevice,
              [&](Machine& machine) { *result = properties(machine, device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    *value = static_cast<int>(attribute(properties(machine, device), which));
  });
}

// Streams.

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    if (flags != cudaStreamNonBlocking) fail("only non-blocking streams are emulated");
    *stream =
        reinterpret_cast<cudaStream_t>(&machine.streams.emplace_back(Stream{selected_device}));
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  return call(__func__, cudaErrorInvalidResourceHandle, [&](Machine& machine) {
    Stream& stream = find_stream(machine, handle);
    stream.awaited = stream.submitted;
    ++machine.synchronisations;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return call(__func__, cudaErrorInvalidResourceHandle, [&](Machine& machine) {
    find_stream(machine, handle);
    *status = cudaStreamCaptureStatusNone;
  });
}

// Memory.

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t stream) {
  return call(__func__, cudaErrorMemoryAllocation, [&](Machine& machine) {
    *pointer = size == 0 ? nullptr : machine.heap.allocate(size, submit(machine, stream));
  });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    if (pointer != nullptr) machine.heap.free(pointer, submit(machine, stream));
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t count, cudaStream_t stream) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    if (count == 0) return;
    const auto [buffer, offset] = claim(machine, to, count, submit(machine, stream), true);
    buffer.write(offset, count, std::vector(count, static_cast<std::byte>(value)).data());
  });
}

// All host memory is pageable, so a source is read during the call, and the host waits for a copy
// towards it.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                            cudaStream_t handle) {
  return call(__func__, cudaErrorInvalidValue, [&](Machine& machine) {
    if (count == 0) return;
    const Stream& stream = submit(machine, handle);
    const auto actual = static_cast<cudaMemcpyKind>(Heap::holds(to) + 2 * Heap::holds(from));
    if (kind != cudaMemcpyDefault && kind != actual) fail("the pointers contradict the direction");
    std::vector<std::byte> staged;
    if (Heap::holds(from)) {
      const auto [buffer, offset] = claim(machine, from, count, stream, /*writes=*/false);
      staged.resize(count);
      buffer.read(offset, count, staged.data());
      from = staged.data();
    }
    if (Heap::holds(to)) {
      const auto [buffer, offset] = claim(machine, to, count, stream, /*writes=*/true);
      buffer.write(offset, count, from);
    } else {
      std::memcpy(to, from, count);
      ++machine.synchronisations;
    }
  });
}

// Errors.

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

const char* cudaGetErrorName(cudaError_t error) {
  return error == cudaSuccess ? "cudaSuccess" : "emulatorFinding";
}

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : last_finding.c_str();
}

}  // extern "C"

}  // namespace samebits::emulator
