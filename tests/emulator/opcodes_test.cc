// Single instructions at their edges, against values worked out from the PTX ISA's definitions.

#include <gtest/gtest.h>

#include <string>

#include "tests/emulator/fault.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/module.h"

namespace samebits::emulator {
namespace {

// Runs `code` in one warp, and returns each lane's %d.
Lanes run(const std::string& code) {
  const Module module("test.ptx", R"(
      .entry test(.param .u64 out) {
        .reg .b64 %d, %to, %p, %q;
        )" + code + R"(;
        ld.param.u64 %to, [out];
        mad.wide.u32 %to, %laneid, 8, %to;
        st.global.u64 [%to], %d;
      })");
  static Heap heap;
  static const Stream stream;
  Lanes result = {};
  void* out = heap.allocate(sizeof(result), stream);
  void* arguments[] = {&out};
  const Kernel kernel = decode(module, "test");
  Grid(kernel, {{1, 1, 1}, {kWarpSize, 1, 1}, 0, false, arguments}, heap, stream, nullptr).run();
  heap.find(reinterpret_cast<uintptr_t>(out)).read(0, sizeof(result), result.data());
  return result;
}

TEST(Opcodes, GiveTheDocumented32Bits) {
  const std::pair<const char*, uint32_t> cases[] = {
      {"mul.hi.s32 %d, -2, 3", 0xffffffff},
      {"mul.hi.u32 %d, -2, 3", 2},
      {"mul.wide.s16 %d, 0xffff, 2", 0xfffffffe},
      {"div.s32 %d, 0x80000000, -1", 0x80000000},
      {"rem.s32 %d, -7, 2", 0xffffffff},
      {"abs.s32 %d, 0xffffffff", 1},
      {"shl.b32 %d, 1, 32", 0},
      {"shl.b32 %d, 1, 64", 0},
      {"shr.u32 %d, -1, 33", 0},
      {"shr.s32 %d, 0x80000000, 200", 0xffffffff},
      {"shf.l.wrap.b32 %d, 0x80000000, 1, 33", 3},
      {"shf.l.clamp.b32 %d, 5, 1, 33", 5},
      {"shf.r.wrap.b32 %d, 2, 1, 33", 0x80000001},
      {"shf.r.clamp.b32 %d, 2, 7, 33", 7},
      {"prmt.b32 %d, 0x33221100, 0x77665584, 0xc471", 0xff847711},
      {"bfe.u32 %d, 0xabcd0000, 24, 16", 0xab},
      {"bfe.s32 %d, 0xabcd0000, 24, 16", 0xffffffab},
      {"bfe.s32 %d, 0x00000a00, 8, 4", 0xfffffffa},
      {"bfe.s32 %d, 0x80000000, 40, 4", 0xffffffff},
      {"bfe.s32 %d, -1, 4, 0", 0},
      {"bfi.b32 %d, 0xabc, 0x11111111, 4, 8", 0x11111bc1},
      {"bfi.b32 %d, 0xabc, 7, 32, 8", 7},
      {"clz.b32 %d, 0", 32},
      {"clz.b64 %d, 1", 63},
      {"popc.b32 %d, -1", 32},
      {"brev.b32 %d, 6", 0x60000000},
      {"mov.b32 %d, {0x11234, 0xabcd}", 0xabcd1234},
      {"mov.b64 {_, %d}, 0x500000006", 5},
      {"cvt.s32.s8 %d, 0x180", 0xffffff80},
      {"cvt.rzi.s32.f32 %d, 0f7fc00000", 0},
      {"cvt.rzi.s32.f64 %d, 0d7ff8000000000000", 0x80000000},
      {"cvt.rzi.s32.f32 %d, 0f4f000000", 0x7fffffff},
      {"cvt.rzi.u32.f32 %d, 0fbfc00000", 0},
      {"cvt.rni.s32.f32 %d, 0f40200000", 2},
      {"cvt.rpi.s32.f32 %d, 0f40200000", 3},
      {"cvt.rmi.f32.f32 %d, 0fbfc00000", 0xc0000000},
      {"cvt.rn.f32.u64 %d, 0x8000008000000001", 0x5f000001},
      {"cvt.rn.f32.f64 %d, 0d36a0000000000000", 1},
      {"mul.rn.f32 %d, 0f00000003, 0f3f000000", 2},
      {"sub.rn.f32 %d, 0f7f800000, 0f7f800000", 0x7fffffff},
      {"add.rn.f32 %d, 0f7fc00000, 0f00000000", 0x7fffffff},
      {"mov.f32 %d, 0f7fc00001", 0x7fc00001},
      {"copysign.f32 %d, 0f80000000, 0f3f800000", 0xbf800000},
      {"setp.ne.f32 %p, 0f7fc00000, 0f00000000; selp.u32 %d, 1, 0, %p", 0},
      {"setp.neu.f32 %p, 0f7fc00000, 0f00000000; selp.u32 %d, 1, 0, %p", 1},
      {"setp.lt.u32 %p, -1, 0; not.pred %p, %p; selp.u32 %d, 1, 0, %p", 1},
      {"mov.u32 %d, 1; setp.lt.s16 %p, 0x8000, 0; @!%p mov.u32 %d, 2", 1},
      {"setp.lt.u32 %p, %laneid, 3; vote.sync.ballot.b32 %d, %p, -1", 7},
      {"setp.lt.u32 %p, %laneid, 3; vote.sync.all.pred %d, %p, -1", 0},
      {"setp.lt.u32 %p, %laneid, 3; bar.red.popc.u32 %d, 0, %p", 3},
      {".local .b8 v[1]; st.local.u8 [v], 0x80; ld.local.s8 %d, [v]", 0xffffff80},
      {".local .b32 v; st.u32 [v], 1; atom.min.s32 _, [v], -5; ld.u32 %d, [v]", 0xfffffffb},
      {".local .b32 v; st.u32 [v], 1; atom.cas.b32 %p, [v], 1, 9; atom.exch.b32 %d, [v], 0", 9},
  };
  for (const auto& [code, expected] : cases) {
    EXPECT_EQ(static_cast<uint32_t>(run(code)[0]), expected) << code;
  }
}

TEST(Opcodes, GiveTheDocumented64Bits) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"mul.hi.u64 %d, -1, -1", 0xfffffffffffffffe},
      {"mul.hi.s64 %d, -1, -1", 0},
      {"mul.wide.u32 %d, -1, 2", 0x1fffffffe},
      {"div.s64 %d, 0x8000000000000000, -1", 0x8000000000000000},
      {"bfi.b64 %d, 1, -1, 32, 32", 0x1ffffffff},
      {"bfe.u64 %d, -1, 1, 255", 0x7fffffffffffffff},
      {"cvt.rzi.s64.f32 %d, 0f7fc00000", 0x8000000000000000},
      {"cvt.rzi.u64.f64 %d, 0d43f0000000000000", 0xffffffffffffffff},
      {"sqrt.rn.f64 %d, 0dbff0000000000000", 0xfff8000000000000},
  };
  for (const auto& [code, expected] : cases) EXPECT_EQ(run(code)[0], expected) << code;
}

TEST(Opcodes, ShuffleWithinSegments) {
  const Lanes up = run("shfl.sync.up.b32 %d, %laneid, 3, 0x1800, -1");
  const Lanes down = run("shfl.sync.down.b32 %d|%p, %laneid, 3, 0x181f, -1");
  const Lanes across = run("shfl.sync.bfly.b32 %d, %laneid, 5, 31, -1");
  const Lanes indexed = run("shfl.sync.idx.b32 %d, %laneid, 10, 0x181f, -1");
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) {
    EXPECT_EQ(up[lane], lane % 8 < 3 ? lane : lane - 3);
    EXPECT_EQ(down[lane], lane % 8 < 5 ? lane + 3 : lane);
    EXPECT_EQ(across[lane], lane ^ 5);
    EXPECT_EQ(indexed[lane], lane / 8 * 8 + 2);
  }
}

TEST(Opcodes, BranchThroughATableAndMeetAgain) {
  const Lanes result = run(R"(
      table: .branchtargets even, odd;
      and.b32 %p, %laneid, 1;
      brx.idx %p, table;
      join: shfl.sync.bfly.b32 %d, %q, 1, 31, -1;
      bra end;
      odd: mov.u32 %q, 11;
      bra join;
      even: mov.u32 %q, 10;
      bra join;
      end: mov.u64 %d, %d)");
  for (uint64_t lane = 0; lane < kWarpSize; ++lane) EXPECT_EQ(result[lane], 11 - lane % 2);
}

TEST(Opcodes, AreRefusedWhenUnknown) {
  for (const char* code :
       {"add.f32 %d, 0f00000000, 0f00000000", "add.rn.ftz.f32 %d, 0f00000000, 0f00000000",
        "add.rz.f64 %d, %d, %d", "max.f32 %d, %d, %d", "sqrt.approx.f32 %d, %d",
        "atom.global.add.f32 %d, [%to], %d", "mov.u32 %d, %clock", "mov.f32 %d, 1.5",
        "bar.sync 1, 32", "setp.eq.s32 %p|%q, 0, 0", "bra nowhere", "call.uni vprintf, ()",
        ".maxclusterrank 2"}) {
    try {
      run(code);
      ADD_FAILURE() << code;
    } catch (const Fault& fault) {
      EXPECT_TRUE(std::string(fault.what()).starts_with("unknown ")) << fault.what();
    }
  }
}

}  // namespace
}  // namespace samebits::emulator
