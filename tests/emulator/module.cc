#include "tests/emulator/module.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "tests/emulator/fault.h"

namespace samebits::emulator {
namespace {

bool in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

// The size in bytes of a type such as ".b64".
size_t size_of(std::string_view type) {
  size_t bits = 0;
  if (type.size() > 2) std::from_chars(&type[2], type.data() + type.size(), bits);
  if (bits == 0) fail("unknown type ", type);
  return bits / 8;
}

Space space_of(std::string_view directive) {
  return directive == ".global"   ? Space::kGlobal
         : directive == ".const"  ? Space::kConst
         : directive == ".shared" ? Space::kShared
                                  : Space::kGeneric;
}

}  // namespace

std::string_view Reader::take() {
  while (rest_.starts_with("//") ||
         (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0])) != 0)) {
    line_ += int{rest_[0] == '\n'};
    rest_.remove_prefix(rest_[0] == '/' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }
  size_t length = std::find_if_not(rest_.begin(), rest_.end(), in_word) - rest_.begin();
  if (rest_.starts_with('"')) length = rest_.find('"', 1) + 1;
  const std::string_view token = rest_.substr(0, std::max<size_t>(length, 1));
  rest_.remove_prefix(token.size());
  return std::exchange(next_, token);
}

bool Reader::take_if(std::string_view token) {
  if (next_ != token) return false;
  take();
  return true;
}

void Reader::expect(std::string_view token) {
  if (!take_if(token)) fail("unknown syntax: expected '", token, "', not '", next_, "'");
}

void Reader::skip_past(std::string_view token) {
  while (!next_.empty() && next_ != token) take();
  expect(token);
}

bool Reader::at_number() const {
  return next_ == "-" || (!next_.empty() && next_[0] >= '0' && next_[0] <= '9');
}

uint64_t Reader::take_number() {
  if (take_if("-")) return 0 - take_number();
  const std::string_view token = take();
  std::string_view digits = token;
  if (digits.ends_with('U')) digits.remove_suffix(1);
  const bool prefixed = digits.size() > 1 && digits[0] == '0';
  const bool hex = prefixed && std::string_view("xXfFdD").find(digits[1]) != std::string_view::npos;
  if (hex) digits.remove_prefix(2);
  uint64_t value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, hex ? 16 : 10);
  if (error != std::errc() || stop != end || prefixed != hex) fail("unknown number ", token);
  return value;
}

Variable Reader::take_variable(Space space) {
  Variable variable;
  variable.space = space;
  if (take_if(".align")) variable.alignment = take_number();
  const size_t element = size_of(take());
  variable.alignment = std::max(variable.alignment, element);
  variable.name = take();
  variable.size = element;
  if (take_if("[")) {
    variable.dynamic = peek() == "]";
    variable.size *= variable.dynamic ? 0 : take_number();
    expect("]");
  }
  if (variable.size >= 1U << (Variable::kShift - 2))
    fail(variable.name, " is too large to emulate");
  if (take_if("=")) {
    const bool list = take_if("{");
    do {
      const uint64_t value = take_number();
      for (size_t i = 0; i < element; ++i) {
        variable.bytes.push_back(static_cast<std::byte>(value >> i * 8));
      }
    } while (take_if(","));
    if (list) expect("}");
  }
  if (space == Space::kGlobal || space == Space::kConst) variable.bytes.resize(variable.size);
  return variable;
}

std::string_view Reader::line_text() const {
  return {next_.data(), next_.size() + std::min(rest_.find('\n'), rest_.size())};
}

Module::Module(std::string path, std::string ptx) : path_(std::move(path)), ptx_(std::move(ptx)) {
  Reader reader(ptx_);
  while (!reader.peek().empty()) {
    const Reader start = reader;
    const std::string_view directive = reader.take();
    if (directive == ".entry" || directive == ".func") {
      const Reader header = reader;
      if (reader.take_if("(")) reader.skip_past(")");
      const std::string_view name = reader.take();
      while (!reader.peek().empty() && reader.peek() != "{" && reader.peek() != ";") reader.take();
      if (reader.take() != "{") continue;
      functions_.emplace(name, header);
      for (int depth = 1; depth > 0 && !reader.peek().empty();) {
        const std::string_view token = reader.take();
        depth += int{token == "{"} - int{token == "}"};
      }
    } else if (space_of(directive) != Space::kGeneric) {
      while (reader.peek().starts_with('.') || reader.at_number()) reader.take();
      variables_.emplace(reader.take(), start);
    }
  }
}

Reader Module::function(std::string_view name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) fail("unknown function ", name);
  return found->second;
}

Variable Module::variable(std::string_view name) const {
  const auto found = variables_.find(name);
  if (found == variables_.end()) fail("unknown name ", name);
  Reader reader = found->second;
  const Space space = space_of(reader.take());
  return reader.take_variable(space);
}

}  // namespace samebits::emulator
