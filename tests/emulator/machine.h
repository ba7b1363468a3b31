// The state behind the stand-in CUDA runtime.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/emulator/emulator.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/heap.h"
#include "tests/emulator/module.h"

namespace samebits::emulator {

// The limits of compute capability 8.0, from the CUDA C++ Programming Guide.
namespace limits {
inline constexpr Extent kGrid = {0x7fff'ffff, 65535, 65535};
inline constexpr Extent kBlock = {1024, 1024, 64};
inline constexpr int kThreadsPerBlock = 1024;
inline constexpr int kThreadsPerMultiprocessor = 2048;
inline constexpr int kSharedPerBlock = 48 << 10;
inline constexpr int kSharedPerBlockOptIn = 163 << 10;
inline constexpr int kSharedPerMultiprocessor = 164 << 10;
inline constexpr int kSharedReservedPerBlock = 1 << 10;
}  // namespace limits

// A kernel that the program has registered.
struct Function {
  const void* source_file = nullptr;  // The handle of its fat binary.
  std::string name = {};
  int64_t launches = 0;
  std::optional<Kernel> kernel = {};  // Decoded when first needed.
  std::array<std::optional<size_t>, kDevices> dynamic_shared_limit = {};
};

// Whoever uses it holds `mutex`.
struct Machine {
  // It is never destroyed, since other static objects free device memory at exit.
  static Machine& get();

  Function& function(const void* host_stub);
  const Kernel& kernel(Function& function);

  // How many such blocks fit on one multiprocessor.
  int occupancy(Function& function, uint64_t threads, size_t dynamic_shared);

  // Checks the launch against the device's limits, then runs it.
  void launch(Function& function, const Launch& launch, const Stream& stream);

  std::mutex mutex;
  Heap heap;
  std::array<Stream, kDevices> default_streams = {Stream{0}, Stream{1}};
  std::list<Stream> streams;
  std::map<const void*, Function> functions;
  std::deque<Module> modules;
  std::vector<std::string> findings;
  int64_t synchronisations = 0;
  std::optional<Traffic> traffic;
  int multiprocessors = 2;
};

}  // namespace samebits::emulator
