// Where a tensor's memory lives.
#pragma once

#include <cstdint>
#include <ostream>

namespace samebits {

struct Device {
  enum class Kind : uint8_t { kCpu, kCuda };

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::kCuda, index}; }

  constexpr bool is_cuda() const { return kind == Kind::kCuda; }
  friend constexpr bool operator==(Device, Device) = default;

  friend std::ostream& operator<<(std::ostream& stream, Device device) {
    return device.is_cuda() ? stream << "cuda:" << device.index : stream << "cpu";
  }

  Kind kind = Kind::kCpu;
  int index = 0;
};

// A cudaStream_t. Null is CUDA's legacy default stream.
using Stream = void*;

}  // namespace samebits
