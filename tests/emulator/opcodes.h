// The instructions that the emulator knows, with the meanings of NVIDIA's PTX ISA 9.0.
#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

#include "tests/emulator/kernel.h"

namespace samebits::emulator {

// Keyed by the whole spelling, such as "add.rn.f32", so an unknown modifier is an unknown opcode.
using Opcodes = std::unordered_map<std::string, Opcode>;

void add_arithmetic(Opcodes& table);
void add_memory(Opcodes& table);
void add_control(Opcodes& table);

// The opcode with this spelling. Throws Fault if there is none.
const Opcode& find_opcode(const std::string& spelling);

// Adds the opcode whose spelling is `parts` joined.
void define(Opcodes& table, std::initializer_list<std::string_view> parts, const Opcode& opcode);

std::string type_name(char kind, size_t bytes);

// PTX's name for a type, such as ".u32", or ".b32" if `untyped`.
template <typename T>
std::string type_name(bool untyped = false) {
  const char kind = std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 's' : 'u';
  return type_name(untyped ? 'b' : kind, sizeof(T));
}

template <typename T>
T from_register(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

// Integers extend to the whole register. PTX leaves the bits of a computed NaN unspecified; these
// are the ones that GPUs give, and neither is the NaN that samebits stores.
template <typename T>
uint64_t to_register(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return value != value ? 0x7fff'ffff : std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return value != value ? 0xfff8'0000'0000'0000 : std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

}  // namespace samebits::emulator
