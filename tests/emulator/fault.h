#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

namespace samebits::emulator {

// Something that the emulated GPU refuses. It unwinds to the runtime call that caused it, gaining
// context on the way, and becomes a finding there.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Parts... parts) {
  throw Fault(concat(parts...));
}

}  // namespace samebits::emulator
