// The global memory of all devices, and the streams that order its use.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "tests/emulator/buffer.h"

namespace samebits::emulator {

// Work runs as it is submitted, but counts as pending until the host waits for its stream. No
// stream orders itself against another, as under cudaStreamNonBlocking.
struct Stream {
  int device = 0;
  uint64_t submitted = 0;
  uint64_t awaited = 0;
};

class Allocation : public Buffer {
 public:
  Allocation(uintptr_t address, size_t size, const Stream& stream);

  int64_t offset_of(uintptr_t address) const { return static_cast<int64_t>(address - address_); }

  // Records a use by the newest work on `stream`. Throws Fault if the stream is another device's,
  // or if pending work on another stream conflicts with it.
  void claim(const Stream& stream, bool writes);

 private:
  // Positions in a stream's `submitted` count.
  struct Claim {
    uint64_t used = 0;
    uint64_t written = 0;
  };

  uintptr_t address_;
  int device_;
  std::map<const Stream*, Claim> claims_;
};

// Device addresses lie in a range that is reserved and never accessible, and the bytes live in
// Buffers, so host code that follows a device pointer is caught. There is one Heap in a process.
class Heap {
 public:
  Heap();

  void* allocate(size_t size, const Stream& stream);
  void free(const void* pointer, const Stream& stream);

  // Whether `pointer` is a device address, live or not.
  static bool holds(const void* pointer);

  // The allocation that holds `address` or nearly does. Throws Fault if there is none.
  Allocation& find(uintptr_t address);

  size_t live_allocations() const { return allocations_.size(); }

  // A device address that the host has used since the last call, if any.
  static std::optional<const void*> take_host_access();

 private:
  size_t next_ = 0;  // Where in the range the search for room starts.
  std::map<uintptr_t, Allocation> allocations_;
};

}  // namespace samebits::emulator
