// What a test can ask of the emulated GPU, beyond the CUDA runtime's own calls. See
// docs/emulator.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/emulator/traffic.h"

#pragma GCC visibility push(default)

namespace samebits::emulator {

inline constexpr int kDevices = 2;

// Returns and forgets all that has gone wrong since the last call. A runtime call that has a
// finding also returns an error, and cudaGetErrorString of that error is the finding.
std::vector<std::string> take_findings();

// How often each kernel in the program has been launched, by demangled name. Zeros included.
std::map<std::string, int64_t> launch_counts();

// The bits of what has become of an instruction.
inline constexpr int kExecuted = 1;  // Some thread has executed it.
inline constexpr int kSkipped = 2;   // Some thread has found its guard false.

// Those bits for each instruction of the kernels launched so far, by PTX file and line.
std::map<std::string, std::map<int, int>> instruction_outcomes();

// How often the host has waited for a device.
int64_t synchronisations();

// Counts the launches between these two calls, which then take several times as long.
void start_counting();
Traffic stop_counting();

size_t live_allocations();

// Whether this thread has selected a device, which on a real one creates a context.
bool has_made_context(int device);

// The number of multiprocessors that each device reports, at first 2.
void set_multiprocessors(int count);

}  // namespace samebits::emulator

#pragma GCC visibility pop
