// Branches, barriers, and the instructions through which threads talk to each other.

#include <algorithm>
#include <bit>
#include <vector>

#include "tests/emulator/fault.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/opcodes.h"

namespace samebits::emulator {
namespace {

// The member mask is the last operand of each warp-wide instruction.
void require_full_mask(const Instruction& in, Warp& warp) {
  const Lanes& members = warp.source(in.operand[in.operands - 1]);
  warp.for_each_lane([&](int lane) {
    if (static_cast<uint32_t>(members[lane]) != ~0U) fail("only a full member mask is emulated");
  });
}

void sync_warp(const Instruction& in, Warp& warp) {
  require_full_mask(in, warp);
  warp.synchronise();
}

enum Shuffle : uint32_t { kUp, kDown, kButterfly, kIndex };

// shfl.sync.mode.b32 d|p, a, b, c, mask
void shuffle(const Instruction& in, Warp& warp) {
  require_full_mask(in, warp);
  const Lanes values = warp.source(in.operand[2]);
  warp.for_each_lane([&](int lane) {
    const int b = static_cast<int>(warp.source(in.operand[3])[lane] & 31);
    const int c = static_cast<int>(warp.source(in.operand[4])[lane] & 0x1f1f);
    const int segment = c >> 8;
    const int bound = (lane & segment) | (c & 31 & ~segment);
    const int wanted = in.mode == kUp          ? lane - b
                       : in.mode == kDown      ? lane + b
                       : in.mode == kButterfly ? lane ^ b
                                               : (lane & segment) | (b & ~segment);
    const bool in_range = in.mode == kUp ? wanted >= bound : wanted <= bound;
    const int from = in_range ? wanted : lane;
    if ((warp.active() >> from & 1) == 0)
      fail("shuffle from lane ", from, ", which is not running");
    warp.destination(in.operand[0])[lane] = values[from];
    warp.destination(in.operand[1])[lane] = in_range;
  });
}

void broadcast(Warp& warp, Operand to, uint64_t value) {
  warp.for_each_lane([&](int lane) { warp.destination(to)[lane] = value; });
}

enum Vote : uint32_t { kAll, kAny, kTally };

void vote(const Instruction& in, Warp& warp) {
  require_full_mask(in, warp);
  const uint32_t ayes = warp.lanes_where(in.operand[1]);
  broadcast(warp, in.operand[0],
            in.mode == kAll   ? ayes == warp.active()
            : in.mode == kAny ? ayes != 0
                              : ayes);
}

// bar.red d, barrier, p. The first warp does the work of all, since d may be p.
void vote_in_block(const Instruction& in, Warp& warp) {
  std::vector<Warp>& warps = warp.block().warps();
  const auto running = [](const Warp& other) { return other.active() != 0; };
  if (&warp != &*std::find_if(warps.begin(), warps.end(), running)) return;
  int ayes = 0;
  int voters = 0;
  for (const Warp& other : warps) {
    ayes += std::popcount(other.lanes_where(in.operand[2]));
    voters += std::popcount(other.active());
  }
  const int result = in.mode == kAll ? ayes == voters : in.mode == kAny ? ayes != 0 : ayes;
  for (Warp& other : warps) broadcast(other, in.operand[0], result);
}

// cooperative_groups' grid barrier is a releasing add to a counter that the driver provides, then
// acquiring loads until its top bit flips. The emulator knows these two opcodes in that use alone.
template <bool kArrives>
void use_grid_barrier(const Instruction& in, Warp& warp) {
  warp.for_each_lane([&](int lane) {
    const uint64_t address = warp.source(in.operand[1])[lane] + in.offset;
    const uint64_t increment = kArrives ? warp.source(in.operand[2])[lane] : 0;
    warp.destination(in.operand[0])[lane] =
        warp.block().grid().add_to_barrier(address, static_cast<uint32_t>(increment));
  });
}

void nothing(const Instruction& /*in*/, Warp& /*warp*/) {}

void trap(const Instruction& /*in*/, Warp& warp) {
  warp.for_each_lane([](int /*lane*/) { fail("trap"); });
}

}  // namespace

void add_control(Opcodes& table) {
  // A branch's one operand indexes its targets. The decoder makes `ret` a branch.
  table["bra"] = table["bra.uni"] = table["brx.idx"] = {nothing, 1, Flow::kBranch};
  table["exit"] = {nothing, 0, Flow::kExit};
  table["trap"] = {trap};
  table["bar.sync"] = table["barrier.sync"] = {nothing, 1, Flow::kBlockSync};
  table["bar.red.and.pred"] = {vote_in_block, 3, Flow::kBlockSync, kAll};
  table["bar.red.or.pred"] = {vote_in_block, 3, Flow::kBlockSync, kAny};
  table["bar.red.popc.u32"] = {vote_in_block, 3, Flow::kBlockSync, kTally};
  table["bar.warp.sync"] = {sync_warp, 1, Flow::kWarpSync};
  table["shfl.sync.up.b32"] = {shuffle, 6, Flow::kWarpSync, kUp};
  table["shfl.sync.down.b32"] = {shuffle, 6, Flow::kWarpSync, kDown};
  table["shfl.sync.bfly.b32"] = {shuffle, 6, Flow::kWarpSync, kButterfly};
  table["shfl.sync.idx.b32"] = {shuffle, 6, Flow::kWarpSync, kIndex};
  table["vote.sync.all.pred"] = {vote, 3, Flow::kWarpSync, kAll};
  table["vote.sync.any.pred"] = {vote, 3, Flow::kWarpSync, kAny};
  table["vote.sync.ballot.b32"] = {vote, 3, Flow::kWarpSync, kTally};
  table["atom.add.release.gpu.u32"] = {use_grid_barrier<true>, 3};
  table["ld.acquire.gpu.u32"] = {use_grid_barrier<false>, 2, Flow::kPoll};
}

}  // namespace samebits::emulator
