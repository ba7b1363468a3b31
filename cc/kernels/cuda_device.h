// The part of the CUDA runtime that code outside cuda/ needs. A build without CUDA links
// cuda/no_device.cc instead.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "samebits/core/device.h"

namespace samebits::cuda {

// The name of each device. Empty where there is no driver.
std::vector<std::string> device_names();

// Makes a device current for as long as it lives. It then puts the thread's driver context back,
// even if that was none: selecting the earlier device would create a context there, and take its
// memory.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard();  // NOLINT(performance-trivially-destructible)

 private:
  // A build without CUDA has nothing to restore.
  [[maybe_unused]] void* previous_ = nullptr;
  [[maybe_unused]] bool has_switched_ = false;
};

// Stream-ordered memory, or null if the device is full.
std::shared_ptr<void> allocate(size_t bytes, int index, Stream stream);

}  // namespace samebits::cuda
