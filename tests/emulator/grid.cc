#include "tests/emulator/grid.h"

#include <algorithm>
#include <cfenv>
#include <limits>
#include <list>

#include "tests/emulator/fault.h"

namespace samebits::emulator {
namespace {

// Where %envreg1 and %envreg2 say that a cooperative launch's workspace is. Its second word is the
// barrier's counter.
constexpr uint64_t kWorkspace = 0xc000'0000'0000'0000;

// A GPU knows nothing of the host's rounding and flush-to-zero modes.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_ = {};
};

Extent position(uint32_t index, Extent in) {
  return {index % in.x, index / in.x % in.y, index / in.x / in.y};
}

uint32_t warps_in(Extent block) { return (block.count() + kWarpSize - 1) / kWarpSize; }

}  // namespace

Grid::Grid(const Kernel& kernel, const Launch& launch, Heap& heap, const Stream& stream,
           Traffic* traffic)
    : kernel_(kernel),
      launch_(launch),
      heap_(heap),
      stream_(stream),
      traffic_(traffic),
      launched_(tick()),
      synchronised_(launched_),
      now_(launched_) {}

void Grid::run() {
  const uint64_t blocks = launch_.grid.count();
  if (blocks > 1U << (32 - kThreadBits)) fail("too many blocks to emulate: ", blocks);
  const DefaultFloatMode float_mode;

  // As on a GPU, registers start with whatever earlier blocks left in them.
  static std::vector<Lanes>& registers = *new std::vector<Lanes>;
  const size_t per_block = size_t{warps_in(launch_.block)} * kernel_.registers;
  const uint64_t resident = launch_.cooperative ? blocks : 1;
  registers.resize(std::max(registers.size(), per_block * resident));

  for (uint32_t first = 0; first < blocks; first += resident) {
    std::list<Block> running;
    for (uint32_t i = 0; i < resident; ++i) {
      running.emplace_back(*this, first + i, &registers[i * per_block]);
    }
    // A block needs two turns to leave the barrier: one to load the counter and one to test it.
    for (int idle_turns = 0; !running.empty();) {
      const uint32_t before = now_;
      running.remove_if([](Block& block) { return block.run(); });
      idle_turns = now_ == before ? idle_turns + 1 : 0;
      if (idle_turns > 2) fail("deadlock: some blocks never reach the grid barrier");
    }
  }
}

uint32_t Grid::add_to_barrier(uint64_t address, uint32_t increment) {
  if (address != kWorkspace + 4) fail("release and acquire are emulated only in grid.sync()");
  const uint32_t old = barrier_;
  barrier_ += increment;
  if ((old ^ barrier_) >> 31 != 0) synchronised_ = now_ = tick();
  return old;
}

Block::Block(Grid& grid, uint32_t index, Lanes* registers) : grid_(grid), index_(index) {
  const Kernel& kernel = grid.kernel_;
  if (grid.traffic_ != nullptr) meter_.emplace(*grid.traffic_);
  for (uint32_t i = 0; i < warps_in(grid.launch_.block); ++i) {
    warps_.emplace_back(*this, i * kWarpSize, registers + size_t{i} * kernel.registers);
  }
  for (const Variable& variable : kernel.variables) {
    const uint64_t copies = variable.space == Space::kLocal ? grid.launch_.block.count()
                                                            : variable.space == Space::kShared;
    std::vector<Buffer>& buffers = storage_.emplace_back();
    for (uint64_t i = 0; i < copies; ++i) {
      buffers.emplace_back(variable.dynamic ? grid.launch_.dynamic_shared : variable.size);
    }
  }
}

bool Block::run() {
  try {
    while (true) {
      bool polling = false;
      bool at_barrier = false;
      for (Warp& warp : warps_) {
        running_ = &warp;
        const Warp::Stop stop = warp.run();
        polling |= stop == Warp::Stop::kPolling;
        at_barrier |= stop == Warp::Stop::kAtBarrier;
      }
      if (polling || !at_barrier) return !polling;
      pass_barrier();
    }
  } catch (const Fault& fault) {
    const Instruction& in = grid_.kernel_.code[running_->pc_];
    fail(fault.what(), "\n  by thread ", running_->first_thread_ + running_->lane_, " of block ",
         index_, "\n  at ", grid_.kernel_.path, ":", in.line, ": ", in.text);
  }
}

// Threads that have exited count as arrived.
void Block::pass_barrier() {
  const Instruction* barrier = nullptr;
  for (Warp& warp : warps_) {
    warp.active_ = warp.alive_;
    if (warp.alive_ == 0) continue;
    running_ = &warp;
    const Instruction* reached = &grid_.kernel_.code[warp.waiting_.front().pc];
    if (barrier != nullptr && barrier != reached) {
      fail("divergent barrier: other warps wait at PTX line ", barrier->line);
    }
    barrier = reached;
  }
  synchronised_ = grid_.now_ = tick();
  for (Warp& warp : warps_) {
    if (warp.alive_ == 0) continue;
    barrier->execute(*barrier, warp);
    warp.ready_ = {{warp.waiting_.front().pc + 1, warp.alive_}};
    warp.waiting_.clear();
  }
}

Warp::Warp(Block& block, uint32_t first_thread, Lanes* registers)
    : block_(block),
      first_thread_(first_thread),
      registers_(registers),
      constants_(block.grid_.kernel_.constants.data()) {
  const Launch& launch = block.grid_.launch_;
  const uint64_t lanes = std::min<uint64_t>(kWarpSize, launch.block.count() - first_thread);
  alive_ = static_cast<uint32_t>((uint64_t{1} << lanes) - 1);
  ready_ = {{0, alive_}};

  const uint64_t workspace = launch.cooperative ? kWorkspace : 0;
  const Extent block_position = position(block.index_, launch.grid);
  for (uint32_t lane = 0; lane < lanes; ++lane) {
    // In the order of kSpecialRegisters.
    const Extent values[] = {position(first_thread + lane, launch.block),
                             launch.block,
                             block_position,
                             launch.grid,
                             {lane, static_cast<uint32_t>(workspace >> 32), 0}};
    Lanes* next = registers;
    for (const auto& [x, y, z] : values) {
      for (const uint32_t value : {x, y, z}) (*next++)[lane] = value;
    }
  }
}

uint32_t Warp::lanes_where(Operand predicate) const {
  const Lanes& values = source(predicate);
  uint32_t lanes = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) lanes |= (values[lane] & 1) << lane;
  return lanes & active_;
}

void Warp::synchronise() { synchronised_ = block_.grid_.now_ = tick(); }

void Warp::merge(std::vector<Path>& paths, Path path) {
  if (path.lanes == 0) return;
  const auto at = std::find_if(paths.begin(), paths.end(),
                               [&](const Path& other) { return other.pc <= path.pc; });
  if (at != paths.end() && at->pc == path.pc) {
    at->lanes |= path.lanes;
  } else {
    paths.insert(at, path);
  }
}

// The path with the lowest pc runs first, so lanes that have parted usually meet again soon.
Warp::Stop Warp::run() {
  const std::vector<Instruction>& code = block_.grid_.kernel_.code;
  while (true) {
    while (!ready_.empty()) {
      const Path path = ready_.back();
      ready_.pop_back();
      if (!follow(path)) return Stop::kPolling;
    }
    if (waiting_.empty()) return Stop::kExited;
    pc_ = waiting_.back().pc;
    lane_ = std::countr_zero(waiting_.back().lanes);
    if (waiting_.size() > 1) {
      fail("divergent barrier: other lanes wait at PTX line ", code[waiting_.front().pc].line);
    }
    const Instruction& in = code[pc_];
    if (in.flow == Flow::kBlockSync) return Stop::kAtBarrier;
    active_ = alive_;
    in.execute(in, *this);
    ready_.push_back({pc_ + 1, alive_});
    waiting_.clear();
  }
}

// Runs `path` until it branches, waits, ends or catches up with another. False if it polls.
bool Warp::follow(Path path) {
  const std::vector<Instruction>& code = block_.grid_.kernel_.code;
  const uint32_t next_path =
      ready_.empty() ? std::numeric_limits<uint32_t>::max() : ready_.back().pc;
  for (pc_ = path.pc; pc_ != next_path; ++pc_) {
    const Instruction& in = code[pc_];
    active_ = path.lanes;
    if (in.guard != kSink) active_ = lanes_where(in.guard) ^ (in.guard_negated ? path.lanes : 0);
    in.executed_by |= active_;
    in.skipped_by |= path.lanes & ~active_;
    if (block_.meter_) block_.meter_->instruction();
    if (active_ == 0) continue;
    if (in.flow == Flow::kNext) {
      in.execute(in, *this);
      continue;
    }
    merge(ready_, {pc_ + 1, path.lanes & ~active_});
    if (in.flow == Flow::kBranch) {
      branch(in);
    } else if (in.flow == Flow::kExit) {
      alive_ &= ~active_;
    } else if (in.flow == Flow::kPoll) {
      in.execute(in, *this);
      merge(ready_, {pc_ + 1, active_});
    } else {
      merge(waiting_, {pc_, active_});
    }
    return in.flow != Flow::kPoll;
  }
  merge(ready_, {pc_, path.lanes});
  return true;
}

void Warp::branch(const Instruction& in) {
  if (in.operand[0] == kSink) return merge(ready_, {in.targets[0], active_});
  for_each_lane([&](int lane) {
    const auto index = static_cast<uint32_t>(source(in.operand[0])[lane]);
    if (index >= in.targets.size()) fail("branch to target ", index, " of ", in.targets.size());
    merge(ready_, {in.targets[index], 1U << lane});
  });
}

Cursor::Cursor(Warp& warp, const Instruction& in, Operand base, size_t count, Use use)
    : warp_(warp),
      grid_(warp.block_.grid_),
      in_(in),
      base_(warp.source(base)),
      count_(count),
      use_(use) {
  const uint32_t block = std::max(grid_.synchronised_, warp.block_.synchronised_);
  by_ = {
      .now = grid_.now_,
      .launched = grid_.launched_,
      .horizon = {grid_.now_ + 1, std::max(block, warp.synchronised_), block, grid_.synchronised_}};
  if (warp.block_.meter_) report_to(*warp.block_.meter_);
}

const Variable* Cursor::variable_at(uint64_t address) const {
  const size_t index = (address >> Variable::kShift) - 1;
  return index < grid_.kernel_.variables.size() ? &grid_.kernel_.variables[index] : nullptr;
}

void Cursor::report_to(Meter& meter) const {
  std::vector<uint64_t> addresses;
  warp_.for_each_lane([&](int lane) { addresses.push_back(address_of(lane)); });
  const Variable* const variable = variable_at(addresses.front());
  if (variable == nullptr) {
    meter.global_request(addresses, count_, use_ == Use::kWrite || use_ == Use::kAtomic);
  } else if (variable->space == Space::kShared) {
    meter.shared_request(addresses, count_);
  }
}

std::byte* Cursor::access(int lane) {
  const uint64_t address = address_of(lane);
  if ((address & (count_ - 1)) != 0) {
    fail("misaligned: ", count_, " bytes at an address that is ", address % count_, " too high");
  }
  const uint32_t thread = warp_.first_thread_ + lane;
  by_.thread = warp_.block_.index_ << kThreadBits | thread;
  return variable_at(address) != nullptr ? access_variable(address, thread) : access_heap(address);
}

std::byte* Cursor::access_heap(uint64_t address) {
  if (allocation_ == nullptr ||
      static_cast<size_t>(allocation_->offset_of(address)) >= allocation_->size()) {
    if (in_.space != Space::kGeneric && in_.space != Space::kGlobal) {
      fail("out of bounds: no variable is near the address");
    }
    allocation_ = &grid_.heap_.find(address);
    allocation_->claim(grid_.stream_, use_ == Use::kWrite || use_ == Use::kAtomic);
  }
  return allocation_->access(allocation_->offset_of(address), count_, use_, by_);
}

std::byte* Cursor::access_variable(uint64_t address, uint32_t thread) {
  const size_t index = (address >> Variable::kShift) - 1;
  const Variable& variable = grid_.kernel_.variables[index];
  if (in_.space != Space::kGeneric && in_.space != variable.space) {
    fail("out of bounds: the address is in another state space, near ", variable.name);
  }
  const auto offset = static_cast<int64_t>(address - variable.address(index));
  std::vector<Buffer>& buffers = warp_.block_.storage_[index];
  if (!buffers.empty()) {
    return buffers[variable.space == Space::kLocal ? thread : 0].access(offset, count_, use_, by_);
  }
  if (use_ == Use::kWrite || use_ == Use::kAtomic) fail("write to read-only ", variable.name);
  check_bounds(offset, count_, variable.size);
  const void* bytes =
      variable.space == Space::kParam ? grid_.launch_.arguments[index] : variable.bytes.data();
  return static_cast<std::byte*>(const_cast<void*>(bytes)) + offset;
}

}  // namespace samebits::emulator
