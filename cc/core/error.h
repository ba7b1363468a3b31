// Errors, and the one way to check an argument.
#pragma once

#include <cstdint>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

#include "samebits/core/export.h"

namespace samebits {

enum class ErrorKind : uint8_t {
  kValue,    // A shape, a device or a number that the operator cannot take.
  kType,     // A dtype, or an argument of the wrong kind.
  kIndex,    // A dim or an index out of range.
  kRuntime,  // The machine failed: no driver, a refused launch, an unreadable file.
  kMemory,   // An allocation failed.
};

// What every function of the library throws. The message opens with the operator's name.
class SAMEBITS_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  ~Error() override;

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

namespace internal {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  throw Error(kind, message.str());
}

}  // namespace internal
}  // namespace samebits

// Throws an Error of kind kValue unless `condition` holds. The remaining arguments are streamed
// into the message, and are evaluated only on failure:
//
//   SAMEBITS_CHECK(a.size(1) == b.size(0), "matmul: cannot multiply ", a.shape, " by ", b.shape);
#define SAMEBITS_CHECK(condition, ...) SAMEBITS_CHECK_AS(kValue, condition, __VA_ARGS__)

// The same, for another ErrorKind: SAMEBITS_CHECK_AS(kIndex, dim < rank, ...).
#define SAMEBITS_CHECK_AS(kind, condition, ...)         \
  (__builtin_expect(static_cast<bool>(condition), true) \
       ? static_cast<void>(0)                           \
       : ::samebits::internal::fail(::samebits::ErrorKind::kind, __VA_ARGS__))
