// Loads, stores and integer atomics.

#include <algorithm>
#include <cstring>

#include "tests/emulator/grid.h"
#include "tests/emulator/opcodes.h"

namespace samebits::emulator {
namespace {

template <typename T>
T read(const std::byte* bytes, int index = 0) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void write(std::byte* bytes, int index, uint64_t bits) {
  const T value = from_register<T>(bits);
  std::memcpy(bytes + index * sizeof(T), &value, sizeof(T));
}

// The mode is the Use.
template <typename T>
void load(const Instruction& in, Warp& warp) {
  const int count = in.operands - 1;
  Cursor cursor(warp, in, in.operand[count], count * sizeof(T), static_cast<Use>(in.mode));
  warp.for_each_lane([&](int lane) {
    const std::byte* bytes = cursor.access(lane);
    for (int i = 0; i < count; ++i) {
      warp.destination(in.operand[i])[lane] = to_register(read<T>(bytes, i));
    }
  });
}

template <typename T>
void store(const Instruction& in, Warp& warp) {
  const int count = in.operands - 1;
  Cursor cursor(warp, in, in.operand[0], count * sizeof(T), Use::kWrite);
  warp.for_each_lane([&](int lane) {
    std::byte* bytes = cursor.access(lane);
    for (int i = 0; i < count; ++i) write<T>(bytes, i, warp.source(in.operand[1 + i])[lane]);
  });
}

enum Atomic : uint32_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kExchange, kCompareAndSwap };

template <typename T>
uint64_t combine(Atomic operation, T old, T b, T c) {
  switch (operation) {
    case kAdd:
      return to_register(old) + to_register(b);
    case kMin:
      return std::min(old, b);
    case kMax:
      return std::max(old, b);
    case kAnd:
      return old & b;
    case kOr:
      return old | b;
    case kXor:
      return old ^ b;
    case kExchange:
      return b;
    case kCompareAndSwap:
      return old == b ? c : old;
  }
  return 0;
}

template <typename T>
void atomic(const Instruction& in, Warp& warp) {
  Cursor cursor(warp, in, in.operand[1], sizeof(T), Use::kAtomic);
  warp.for_each_lane([&](int lane) {
    std::byte* bytes = cursor.access(lane);
    const T old = read<T>(bytes);
    const T b = from_register<T>(warp.source(in.operand[2])[lane]);
    const T c = from_register<T>(warp.source(in.operand[in.operands - 1])[lane]);
    write<T>(bytes, 0, combine(static_cast<Atomic>(in.mode), old, b, c));
    warp.destination(in.operand[0])[lane] = to_register(old);
  });
}

struct NamedSpace {
  const char* name;
  Space space;
};

constexpr NamedSpace kSpaces[] = {{"", Space::kGeneric},       {".global", Space::kGlobal},
                                  {".shared", Space::kShared}, {".local", Space::kLocal},
                                  {".param", Space::kParam},   {".const", Space::kConst}};

// Floats move as the unsigned integers of their size, which keeps every bit.
template <typename T>
void add_moves(Opcodes& table, std::string_view kinds) {
  for (const char kind : kinds) {
    for (const int count : {1, 2, 4}) {
      if (count * sizeof(T) > 16) continue;
      const std::string type =
          (count == 1 ? "" : ".v" + std::to_string(count)) + type_name(kind, sizeof(T));
      const auto reader = [&](Use use, Space space) {
        return Opcode{load<T>, count + 1, Flow::kNext, static_cast<uint32_t>(use), space};
      };
      for (const auto& [name, space] : kSpaces) {
        define(table, {"ld", name, type}, reader(Use::kRead, space));
        define(table, {"st", name, type}, {store<T>, count + 1, Flow::kNext, 0, space});
      }
      define(table, {"st.global.wb", type}, {store<T>, count + 1, Flow::kNext, 0, Space::kGlobal});
      define(table, {"ld.global.nc", type}, reader(Use::kNonCoherentRead, Space::kGlobal));
    }
  }
}

template <typename T>
void add_atomics(Opcodes& table) {
  for (const auto& [name, space] : {kSpaces[0], kSpaces[1], kSpaces[2]}) {
    const auto add = [&, name = name, space = space](const char* operation, Atomic mode) {
      define(table, {"atom", name, operation, type_name<T>(/*untyped=*/mode >= kAnd)},
             {atomic<T>, mode == kCompareAndSwap ? 4 : 3, Flow::kNext, mode, space});
    };
    add(".add", kAdd);
    add(".min", kMin);
    add(".max", kMax);
    add(".and", kAnd);
    add(".or", kOr);
    add(".xor", kXor);
    add(".exch", kExchange);
    add(".cas", kCompareAndSwap);
  }
}

}  // namespace

void add_memory(Opcodes& table) {
  add_moves<int8_t>(table, "s");
  add_moves<int16_t>(table, "s");
  add_moves<int32_t>(table, "s");
  add_moves<uint8_t>(table, "ub");
  add_moves<uint16_t>(table, "ub");
  add_moves<uint32_t>(table, "ubf");
  add_moves<uint64_t>(table, "subf");
  add_atomics<int32_t>(table);
  add_atomics<int64_t>(table);
  add_atomics<uint32_t>(table);
  add_atomics<uint64_t>(table);
}

}  // namespace samebits::emulator
