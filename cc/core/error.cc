#include "samebits/core/error.h"

namespace samebits {

Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(message), kind_(kind) {}

// Defined here so that the type has one identity across shared libraries.
Error::~Error() = default;

}  // namespace samebits
