// PTX text as tokens, with the place of each function and variable.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "tests/emulator/kernel.h"

namespace samebits::emulator {

// A position in PTX text. A token is a punctuation mark, a string, or a word, which may hold dots.
class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) { take(); }

  // The next token, which is empty at the end.
  std::string_view peek() const { return next_; }
  std::string_view take();
  bool take_if(std::string_view token);
  void expect(std::string_view token);
  void skip_past(std::string_view token);

  // An integer, or the bits of a hexadecimal float.
  uint64_t take_number();
  bool at_number() const;

  // The rest of a declaration that began with `space`, through its name, size and initialiser.
  Variable take_variable(Space space);

  // The next token's line, and the text from that token to the end of the line.
  int line() const { return line_; }
  std::string_view line_text() const;

 private:
  std::string_view rest_;
  std::string_view next_;
  int line_ = 1;
};

class Module {
 public:
  Module(std::string path, std::string ptx);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const std::string& path() const { return path_; }
  bool defines(std::string_view function) const { return functions_.contains(function); }

  // A reader just past the function's .entry or .func. Throws Fault if it has no body here.
  Reader function(std::string_view name) const;

  // Throws Fault if there is no such variable.
  Variable variable(std::string_view name) const;

 private:
  std::string path_;
  std::string ptx_;
  std::unordered_map<std::string_view, Reader> functions_;
  std::unordered_map<std::string_view, Reader> variables_;
};

// Throws Fault at the first thing in the kernel that the emulator does not know.
Kernel decode(const Module& module, std::string_view name);

}  // namespace samebits::emulator
