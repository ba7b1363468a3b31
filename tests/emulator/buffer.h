// Memory that remembers who used each byte, and so finds overruns, uninitialised reads and races.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

namespace samebits::emulator {

// A thread's number is `block << kThreadBits | thread`, so the highest bit in which two numbers
// differ tells whether the threads share a warp or a block.
inline constexpr int kThreadBits = 10;

// The smallest group that holds some set of threads.
enum Scope : uint8_t { kThread, kWarp, kBlock, kGrid };

// Who makes an access, and when. Time is logical: it advances at each synchronisation, and 0 is
// never.
struct Accessor {
  uint32_t thread = 0;
  uint32_t now = 0;
  uint32_t launched = 0;
  // For each scope, what its threads did before this time is ordered before this access.
  std::array<uint32_t, 4> horizon = {};

  // A copy or fill, which its stream orders against everything else.
  static Accessor copy_engine();
};

// Advances the logical clock and returns the new time.
uint32_t tick();

enum class Use : uint8_t { kRead, kNonCoherentRead, kWrite, kAtomic };

class Buffer {
 public:
  explicit Buffer(size_t size);

  size_t size() const { return size_; }

  // Checks and records the use of `count` bytes at `offset`, which lie in one page, and returns
  // them. Throws Fault if the use is wrong.
  std::byte* access(int64_t offset, size_t count, Use use, const Accessor& by);

  // Copies of any length, by the copy engine.
  void read(int64_t offset, size_t count, void* to);
  void write(int64_t offset, size_t count, const void* from);

 private:
  // The latest of some unordered accesses, and the scope that holds all their threads.
  struct Stamp {
    uint32_t thread;
    uint32_t time : 29;
    uint32_t scope : 2;
    uint32_t atomic : 1;

    Scope scope_with(const Accessor& by) const;
    bool precedes(const Accessor& by) const;
    void add(const Accessor& by);
  };

  struct Cell {
    Stamp write;
    Stamp read;

    void record(Use use, const Accessor& by);
  };

  // A page has one cell for each word, until an access to part of a word needs one for each byte.
  struct Page {
    std::vector<std::byte> bytes;
    std::vector<Cell> cells;
    int cell_shift = 2;

    void split_words();
  };

  static constexpr size_t kPageSize = size_t{1} << 14;

  // How many of `count` bytes at `offset` lie in the first page that they touch.
  static size_t in_page(int64_t offset, size_t count);

  size_t size_;
  // A page exists from its first use, so a huge and sparsely used buffer costs little.
  std::vector<std::unique_ptr<Page>> pages_;
};

// Throws Fault unless `count` bytes at `offset` lie within `size`.
void check_bounds(int64_t offset, size_t count, size_t size);

}  // namespace samebits::emulator
