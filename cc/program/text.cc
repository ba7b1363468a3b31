#include "samebits/program/text.h"

#include <algorithm>
#include <charconv>

#include "samebits/core/dims.h"
#include "samebits/kernels/float_mode.h"

namespace samebits::program {
namespace {

class LineReader {
 public:
  LineReader(std::string_view text, int line, int defined)
      : rest_(text), line_(line), defined_(defined) {}

  Statement statement() {
    check(std::ranges::none_of(rest_, [](unsigned char c) { return c < ' '; }),
          "a line must hold no control character");
    Statement found;
    found.line = line_;
    found.first = defined_;
    while (take('%')) {
      check(number<int>(bare()) == defined_ + found.results, "values must be numbered in order");
      check(defined_ + ++found.results <= kMaxValues, "a program can have at most 2^18 values");
    }
    check(found.results == 0 || take('='), "the results must be followed by =");
    found.name = bare();
    while (skip_spaces()) {
      check(found.arguments.size() < kMaxArguments, "a statement can have at most 32 arguments");
      found.arguments.push_back(word());
    }
    return found;
  }

 private:
  void check(bool condition, const char* rule) const {
    SAMEBITS_CHECK(condition, rule, " (line ", line_, " of its program)");
  }

  // Whether anything follows them.
  bool skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return !rest_.empty();
  }

  bool take(char c) {
    if (!skip_spaces() || rest_[0] != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view bare() {
    skip_spaces();
    const std::string_view front = rest_.substr(0, rest_.find_first_of(" ]"));
    check(!front.empty(), "a name or a number is missing");
    check(front.size() <= 64, "a name or a number must have at most 64 bytes");
    rest_.remove_prefix(front.size());
    return front;
  }

  template <class Number>
  Number number(std::string_view text) const {
    Number value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    check(error == std::errc() && end == text.data() + text.size(),
          "a number is malformed or out of range");
    return value;
  }

  Reference reference() {
    const int value = number<int>(bare());
    check(0 <= value && value < defined_, "a value must be defined before it is used");
    return {value};
  }

  std::string string() {
    std::string text;
    for (size_t i = 0; i < rest_.size(); text += rest_[i++]) {
      check(text.size() <= kMaxStringBytes, "a string can have at most 4096 bytes");
      if (rest_[i] == '"') {
        rest_.remove_prefix(i + 1);
        return text;
      }
      if (rest_[i] == '\\') ++i;
      if (i == rest_.size()) break;
    }
    check(false, "a string must end with its line");
    return text;
  }

  Sizes sizes() {
    Sizes list;
    while (!take(']')) {
      check(list.size() < kMaxRank, "a list can have at most 16 items");
      list.push_back(take('%') ? Size(reference()) : Size(number<int64_t>(bare())));
    }
    return list;
  }

  Word word() {
    if (take('%')) return reference();
    if (take('"')) return string();
    if (take('[')) return sizes();
    const std::string_view text = bare();
    if (text == "none") return {};
    if (text == "true" || text == "false") return text == "true";
    if (text.find_first_of(".en") == text.npos) return number<int64_t>(text);
    return number<double>(text);
  }

  std::string_view rest_;
  int line_;
  int defined_;
};

}  // namespace

std::vector<Statement> parse(std::string_view text) {
  const FloatMode mode;  // Reading a decimal rounds it.
  std::vector<Statement> statements;
  int defined = 0;
  for (int line = 1; !text.empty(); ++line) {
    SAMEBITS_CHECK(line <= kMaxStatements, "a program can have at most 2^18 lines");
    const std::string_view front = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(front.size() + 1, text.size()));
    defined += statements.emplace_back(LineReader(front, line, defined).statement()).results;
  }
  return statements;
}

}  // namespace samebits::program
