// The interpreter. It runs an instruction for all lanes of a warp at once, each warp of a block up
// to the next barrier, and the blocks of a grid in turn. Races come from the record in Buffer, not
// from the order of execution, so one run finds them.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "tests/emulator/buffer.h"
#include "tests/emulator/heap.h"
#include "tests/emulator/kernel.h"
#include "tests/emulator/traffic.h"

namespace samebits::emulator {

struct Extent {
  uint32_t x, y, z;

  uint64_t count() const { return uint64_t{x} * y * z; }
};

struct Launch {
  Extent grid;
  Extent block;
  size_t dynamic_shared;
  bool cooperative;
  void** arguments;
};

class Block;

class Grid {
 public:
  // Adds to `traffic`, unless that is null.
  Grid(const Kernel& kernel, const Launch& launch, Heap& heap, const Stream& stream,
       Traffic* traffic);

  // Runs every thread to its end. Throws Fault at the first finding.
  void run();

  // Adds to the counter of the grid barrier, which `address` must be, and returns its old value.
  uint32_t add_to_barrier(uint64_t address, uint32_t increment);

 private:
  friend class Block;
  friend class Cursor;
  friend class Warp;

  const Kernel& kernel_;
  Launch launch_;
  Heap& heap_;
  const Stream& stream_;
  Traffic* traffic_;
  uint32_t launched_;
  uint32_t synchronised_;
  uint32_t now_;
  uint32_t barrier_ = 0;
};

class Warp {
 public:
  Warp(Block& block, uint32_t first_thread, Lanes* registers);

  Block& block() const { return block_; }

  // The lanes that execute the current instruction.
  uint32_t active() const { return active_; }

  // The active lanes in which `predicate` holds.
  uint32_t lanes_where(Operand predicate) const;

  const Lanes& source(Operand operand) const {
    return operand < 0 ? constants_[~operand] : registers_[operand];
  }
  Lanes& destination(Operand operand) { return registers_[operand < 0 ? kSink : operand]; }

  template <typename F>
  void for_each_lane(F visit) {
    for (uint32_t left = active_; left != 0; left &= left - 1) {
      const int lane = std::countr_zero(left);
      lane_ = lane;
      visit(lane);
    }
  }

  // Orders the lanes' earlier memory accesses before their later ones.
  void synchronise();

 private:
  friend class Block;
  friend class Cursor;

  // Lanes that are at the same instruction.
  struct Path {
    uint32_t pc;
    uint32_t lanes;
  };

  enum class Stop : uint8_t { kExited, kAtBarrier, kPolling };

  Stop run();
  bool follow(Path path);
  void branch(const Instruction& in);
  static void merge(std::vector<Path>& paths, Path path);

  Block& block_;
  uint32_t first_thread_;
  Lanes* registers_;
  const Lanes* constants_;
  std::vector<Path> ready_;    // Sorted by descending pc.
  std::vector<Path> waiting_;  // At an instruction that needs the whole warp.
  uint32_t alive_;
  uint32_t active_ = 0;
  uint32_t synchronised_ = 0;
  // Where the warp is, for a finding.
  uint32_t pc_ = 0;
  int lane_ = 0;
};

class Block {
 public:
  // `registers` has room for every warp.
  Block(Grid& grid, uint32_t index, Lanes* registers);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  Grid& grid() const { return grid_; }
  std::vector<Warp>& warps() { return warps_; }

  // Runs until every thread has exited, and returns true, or until one waits for other blocks.
  bool run();

 private:
  friend class Cursor;
  friend class Warp;

  void pass_barrier();

  Grid& grid_;
  uint32_t index_;
  uint32_t synchronised_ = 0;
  std::vector<Warp> warps_;
  // For each variable: none if it is read-only, one if shared, one for each thread if local.
  std::vector<std::vector<Buffer>> storage_;
  const Warp* running_ = nullptr;
  std::optional<Meter> meter_;
};

// One instruction's way into memory: finds and checks what each lane addresses.
class Cursor {
 public:
  Cursor(Warp& warp, const Instruction& in, Operand base, size_t count, Use use);

  std::byte* access(int lane);

 private:
  uint64_t address_of(int lane) const { return (base_[lane] + in_.offset) & in_.address_mask; }
  const Variable* variable_at(uint64_t address) const;
  void report_to(Meter& meter) const;
  std::byte* access_heap(uint64_t address);
  std::byte* access_variable(uint64_t address, uint32_t thread);

  Warp& warp_;
  Grid& grid_;
  const Instruction& in_;
  const Lanes& base_;
  size_t count_;
  Use use_;
  Accessor by_;
  Allocation* allocation_ = nullptr;  // The last lane's, and most likely the next one's.
};

}  // namespace samebits::emulator
