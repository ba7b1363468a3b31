#pragma once

namespace samebits {

inline constexpr const char* kVersion = "0.1.0";

// Results keep their bits for as long as this number stays. docs/numerics.md defines it.
inline constexpr int kNumericsVersion = 1;

}  // namespace samebits
