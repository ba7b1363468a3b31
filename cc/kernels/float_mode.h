// The floating-point mode that all arithmetic runs in.
#pragma once

#include <cstdint>

namespace samebits {

// Rounds to nearest even, keeps subnormals and masks traps on this thread for as long as it lives.
// Its members are not inline, so that the compiler keeps arithmetic between them.
class FloatMode {
 public:
  FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode();

 private:
  uint64_t callers_;
};

}  // namespace samebits
