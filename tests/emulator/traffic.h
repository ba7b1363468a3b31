// Counts of what decides a kernel's speed on a GPU. See docs/emulator.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_set>

namespace samebits::emulator {

struct Traffic {
  int64_t blocks = 0;
  int64_t instructions = 0;  // Of warps.
  int64_t bytes = 0;         // Of the sectors that each block reads or writes.
  int64_t sectors = 0;       // Over all requests to global memory.
  int64_t least_sectors = 0;
  int64_t passes = 0;  // Over all requests to shared memory.
  int64_t least_passes = 0;
};

// Adds one block's share to the counts. A request is the addresses of one instruction of one warp.
class Meter {
 public:
  explicit Meter(Traffic& total) : total_(total) { ++total_.blocks; }

  void instruction() { ++total_.instructions; }
  void global_request(std::span<const uint64_t> addresses, size_t bytes, bool writes);
  void shared_request(std::span<const uint64_t> addresses, size_t bytes);

 private:
  Traffic& total_;
  std::unordered_set<uint64_t> touched_[2];  // The sectors that it has read, and written.
};

}  // namespace samebits::emulator
