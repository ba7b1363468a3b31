// A kernel as the interpreter runs it: PTX with every name resolved and every call inlined.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace samebits::emulator {

inline constexpr int kWarpSize = 32;

// One register across a warp. A narrow value sits in the low bits, and the rest are ignored.
using Lanes = std::array<uint64_t, kWarpSize>;

// A register if not negative, and otherwise the complement of an index into Kernel::constants.
using Operand = int32_t;

// The first registers of every kernel: these, then "_", which takes unwanted results.
inline constexpr std::array<std::string_view, 15> kSpecialRegisters = {
    "%tid.x",    "%tid.y",    "%tid.z",   "%ntid.x",  "%ntid.y",
    "%ntid.z",   "%ctaid.x",  "%ctaid.y", "%ctaid.z", "%nctaid.x",
    "%nctaid.y", "%nctaid.z", "%laneid",  "%envreg1", "%envreg2"};
inline constexpr Operand kSink = kSpecialRegisters.size();

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam, kConst };

// What an instruction does to the scheduling of its threads.
enum class Flow : uint8_t {
  kNext,
  kBranch,
  kExit,
  kWarpSync,   // Waits for the rest of the warp, then executes.
  kBlockSync,  // Waits for the rest of the block, then executes.
  kPoll,       // Executes, then lets other blocks run.
};

struct Instruction;
class Warp;

// The meaning of one opcode with all its modifiers.
struct Opcode {
  void (*execute)(const Instruction&, Warp&) = nullptr;
  int operands = 0;
  Flow flow = Flow::kNext;
  uint32_t mode = 0;  // Tells apart opcodes that share `execute`.
  Space space = Space::kGeneric;
};

struct Instruction : Opcode {
  // Destinations first, as PTX writes them, with vectors flattened. An address is its base.
  std::array<Operand, 6> operand = {};
  int64_t offset = 0;
  uint64_t address_mask = ~uint64_t{0};
  Operand guard = kSink;  // kSink stands for no guard.
  bool guard_negated = false;
  std::vector<uint32_t> targets = {};
  int line = 0;
  std::string_view text = {};
  // The lanes that have ever executed it, and that have ever found its guard false.
  mutable uint32_t executed_by = 0;
  mutable uint32_t skipped_by = 0;
};

// Anything with an address that is not in the heap. Variables lie far apart below 2^32, at the same
// address in their own space as in the generic one, so an overrun never lands in a neighbour.
struct Variable {
  static constexpr int kShift = 20;

  std::string_view name;
  Space space = Space::kGeneric;
  size_t alignment = 1;
  size_t size = 0;
  bool dynamic = false;          // Shared memory whose size the launch gives.
  std::vector<std::byte> bytes;  // The contents of a constant table.

  // The address of the variable with this index, aligned as declared and no better.
  uint64_t address(size_t index) const {
    return ((index + 1) << kShift) + (1U << (kShift - 1)) + alignment;
  }
};

struct Kernel {
  std::string_view path;  // Of its PTX file.
  std::vector<Instruction> code;
  std::vector<Lanes> constants;
  std::vector<Variable> variables;  // Parameters come first.
  int registers = kSink + 1;
  uint64_t max_threads = 1024;

  // The declared size of all variables in `space`.
  size_t bytes_in(Space space) const {
    size_t total = 0;
    for (const Variable& variable : variables) total += variable.space == space ? variable.size : 0;
    return total;
  }
};

}  // namespace samebits::emulator
