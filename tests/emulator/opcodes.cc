#include "tests/emulator/opcodes.h"

#include "tests/emulator/fault.h"

namespace samebits::emulator {

const Opcode& find_opcode(const std::string& spelling) {
  static const Opcodes& table = *[] {
    auto* opcodes = new Opcodes;
    add_arithmetic(*opcodes);
    add_memory(*opcodes);
    add_control(*opcodes);
    return opcodes;
  }();
  const auto found = table.find(spelling);
  if (found == table.end()) fail("unknown instruction ", spelling);
  return found->second;
}

void define(Opcodes& table, std::initializer_list<std::string_view> parts, const Opcode& opcode) {
  std::string spelling;
  for (const std::string_view part : parts) spelling += part;
  table[spelling] = opcode;
}

std::string type_name(char kind, size_t bytes) { return concat('.', kind, bytes * 8); }

}  // namespace samebits::emulator
