// A program as text, which docs/model-format.md describes. Each line is one statement:
//
//   %4 %5 = _select %3 2 -1 true
//
// Nothing nests but a list of sizes, so reading takes one pass and no recursion.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace samebits::program {

inline constexpr int kMaxStatements = 1 << 18;
inline constexpr int kMaxValues = 1 << 18;
inline constexpr int kMaxArguments = 32;
inline constexpr int kMaxStringBytes = 4096;

struct Reference {
  int value;
};

using Size = std::variant<int64_t, Reference>;
using Sizes = std::vector<Size>;
using Word = std::variant<std::monostate, bool, int64_t, double, std::string, Reference, Sizes>;

struct Statement {
  int line = 0;
  int first = 0;  // Values are numbered in order, and it defines `results` of them from this one.
  int results = 0;
  std::string name;
  std::vector<Word> arguments;
};

// Checks the syntax, the limits, and that each value is defined before it is used.
std::vector<Statement> parse(std::string_view text);

// Calls function(reference) on each that a word holds.
template <class AnyWord, class Function>
void for_each_reference(AnyWord& word, const Function& function) {
  if (auto* const reference = std::get_if<Reference>(&word)) function(*reference);
  if (auto* const sizes = std::get_if<Sizes>(&word)) {
    for (auto& size : *sizes) {
      if (auto* const reference = std::get_if<Reference>(&size)) function(*reference);
    }
  }
}

}  // namespace samebits::program
