#include "tests/emulator/machine.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <sstream>
#include <utility>

#include "tests/emulator/fault.h"

namespace samebits::emulator {
namespace {

// PTX does not say how many registers a thread takes, so no more blocks than this are promised.
constexpr int kMaxBlocksPerMultiprocessor = 2;

std::string demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

void load_modules(std::deque<Module>& modules) {
  const char* list = std::getenv("SAMEBITS_EMULATED_PTX");
  if (list == nullptr) fail("SAMEBITS_EMULATED_PTX does not list the kernels' PTX files");
  std::istringstream paths(list);
  for (std::string path; paths >> path;) {
    const std::ifstream file(path);
    if (!file) fail("cannot read ", path);
    modules.emplace_back(path, concat(file.rdbuf()));
  }
}

void check_extent(const char* name, Extent extent, Extent limit) {
  if (extent.count() == 0 || extent.x > limit.x || extent.y > limit.y || extent.z > limit.z) {
    fail("launch limit: a ", name, " of ", extent.x, " x ", extent.y, " x ", extent.z);
  }
}

void check_limit(const char* what, uint64_t count, uint64_t limit) {
  if (count > limit) fail("launch limit: ", count, " ", what, ", where the limit is ", limit);
}

}  // namespace

Machine& Machine::get() {
  static Machine& machine = *new Machine;
  return machine;
}

Function& Machine::function(const void* host_stub) {
  const auto found = functions.find(host_stub);
  if (found == functions.end()) fail(host_stub, " is not a kernel");
  return found->second;
}

const Kernel& Machine::kernel(Function& function) {
  if (function.kernel) return *function.kernel;
  if (modules.empty()) load_modules(modules);
  // Two files may each have a kernel of this name, so its neighbours decide.
  const auto is_its_file = [&](const Module& module) {
    return std::ranges::all_of(functions, [&](const auto& other) {
      return other.second.source_file != function.source_file || module.defines(other.second.name);
    });
  };
  const auto matches = std::ranges::count_if(modules, is_its_file);
  if (matches != 1) fail(matches, " files in SAMEBITS_EMULATED_PTX define ", function.name);
  return function.kernel.emplace(
      decode(*std::ranges::find_if(modules, is_its_file), function.name));
}

int Machine::occupancy(Function& function, uint64_t threads, size_t dynamic_shared) {
  const Kernel& code = kernel(function);
  if (threads == 0 || threads > code.max_threads) return 0;
  const size_t shared =
      code.bytes_in(Space::kShared) + dynamic_shared + limits::kSharedReservedPerBlock;
  return static_cast<int>(
      std::min<uint64_t>({kMaxBlocksPerMultiprocessor, limits::kThreadsPerMultiprocessor / threads,
                          limits::kSharedPerMultiprocessor / shared}));
}

void Machine::launch(Function& function, const Launch& launch, const Stream& stream) {
  try {
    const Kernel& code = kernel(function);
    check_extent("grid", launch.grid, limits::kGrid);
    check_extent("block", launch.block, limits::kBlock);
    check_limit("threads in a block", launch.block.count(), code.max_threads);
    check_limit("bytes of dynamic shared memory", launch.dynamic_shared,
                function.dynamic_shared_limit[stream.device].value_or(
                    limits::kSharedPerBlock - code.bytes_in(Space::kShared)));
    if (launch.cooperative) {
      const int resident = occupancy(function, launch.block.count(), launch.dynamic_shared);
      check_limit("cooperating blocks", launch.grid.count(),
                  uint64_t{1} * resident * multiprocessors);
    }
    ++function.launches;
    Grid(code, launch, heap, stream, traffic ? &*traffic : nullptr).run();
  } catch (const Fault& fault) {
    fail(fault.what(), "\n  in kernel ", demangle(function.name));
  }
}

std::vector<std::string> take_findings() {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  if (const auto address = Heap::take_host_access()) {
    machine.findings.push_back(concat("host access to device memory at ", *address));
  }
  return std::exchange(machine.findings, {});
}

std::map<std::string, int64_t> launch_counts() {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  std::map<std::string, int64_t> counts;
  for (const auto& [stub, function] : machine.functions) {
    counts[demangle(function.name)] += function.launches;
  }
  return counts;
}

std::map<std::string, std::map<int, int>> instruction_outcomes() {
  Machine& machine = Machine::get();
  const std::lock_guard lock(machine.mutex);
  std::map<std::string, std::map<int, int>> files;
  for (const auto& [stub, function] : machine.functions) {
    if (!function.kernel) continue;
    std::map<int, int>& lines = files[std::string(function.kernel->path)];
    for (const Instruction& in : function.kernel->code) {
      lines[in.line] |= (in.executed_by != 0 ? kExecuted : 0) | (in.skipped_by != 0 ? kSkipped : 0);
    }
  }
  return files;
}

int64_t synchronisations() {
  const std::lock_guard lock(Machine::get().mutex);
  return Machine::get().synchronisations;
}

void start_counting() {
  const std::lock_guard lock(Machine::get().mutex);
  Machine::get().traffic.emplace();
}

Traffic stop_counting() {
  const std::lock_guard lock(Machine::get().mutex);
  return std::exchange(Machine::get().traffic, {}).value_or(Traffic{});
}

size_t live_allocations() {
  const std::lock_guard lock(Machine::get().mutex);
  return Machine::get().heap.live_allocations();
}

void set_multiprocessors(int count) {
  const std::lock_guard lock(Machine::get().mutex);
  Machine::get().multiprocessors = count;
}

}  // namespace samebits::emulator
