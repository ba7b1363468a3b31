// What one run of a program holds.
#pragma once

#include <cstdint>

#include "samebits/program/arena.h"
#include "samebits/program/program.h"

namespace samebits::program {

struct Program::Workspace {
  Workspace(int64_t memory_limit, int count) : arena(memory_limit), registers(count) {}

  Arena arena;  // It outlives the values.
  Values registers;
  Values arguments;
};

// The same error, with the line of the statement that met it.
[[noreturn]] inline void fail_at(int line, const Error& error) {
  internal::fail(error.kind(), error.what(), " (line ", line, " of its program)");
}

}  // namespace samebits::program
