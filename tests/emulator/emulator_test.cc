// Runs kernels that nvcc has compiled, through the stand-in runtime.

#include "tests/emulator/emulator.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <numeric>
#include <random>

#include "tests/emulator/device_array.h"
#include "tests/emulator/sample_kernels.h"

namespace samebits::emulator {
namespace {

using samples::kThreads;
using samples::Mistake;

cudaStream_t stream(int device = 0) { return static_cast<cudaStream_t>(array_stream(device)); }

template <typename T>
class OnDevice {
 public:
  explicit OnDevice(int64_t size, int device = 0)
      : array_({size}, {kDLUInt, sizeof(T) * 8, 1}, device) {}

  explicit OnDevice(const std::vector<T>& values) : OnDevice(std::ssize(values)) {
    cudaMemcpyAsync(data(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault, stream());
  }

  T* data() const { return static_cast<T*>(array_.view().data); }

  std::vector<T> values() const {
    std::vector<T> result(array_.view().shape[0]);
    array_.download(result.data());
    return result;
  }

 private:
  DeviceArray array_;
};

struct Shape {
  dim3 grid = 1;
  dim3 block = kThreads;
  size_t shared = 0;
  bool cooperative = false;
};

template <typename... Parameter>
cudaError_t launch(void (*kernel)(Parameter...), Shape shape,
                   std::type_identity_t<Parameter>... arguments) {
  void* pointers[] = {&arguments...};
  cudaLaunchAttribute attribute = {};
  attribute.id = cudaLaunchAttributeCooperative;
  attribute.val.cooperative = shape.cooperative;
  const cudaLaunchConfig_t config = {shape.grid, shape.block, shape.shared,
                                     stream(),   &attribute,  1};
  return cudaLaunchKernelExC(&config, reinterpret_cast<void*>(kernel), pointers);
}

template <typename T>
std::vector<T> counting(int size) {
  std::vector<T> values(size);
  std::iota(values.begin(), values.end(), T{0});
  return values;
}

testing::AssertionResult found(std::initializer_list<std::string> phrases) {
  const std::vector<std::string> findings = take_findings();
  if (findings.size() != 1) return testing::AssertionFailure() << testing::PrintToString(findings);
  for (const std::string& phrase : phrases) {
    if (findings[0].find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << "no '" << phrase << "' in: " << findings[0];
    }
  }
  return testing::AssertionSuccess();
}

class Emulator : public testing::Test {
  void TearDown() override {
    EXPECT_EQ(take_findings(), std::vector<std::string>{});
    EXPECT_EQ(live_allocations(), 0U);
  }
};

TEST_F(Emulator, AgreesWithTheHostOnDivergentArithmetic) {
  constexpr int kBlocks = 300;
  std::mt19937_64 random(1);
  std::vector<uint64_t> x, y, expected;
  for (int i = 0; i < kBlocks * kThreads; ++i) {
    x.push_back(random());
    y.push_back(random());
    expected.push_back(samples::mix(x.back(), y.back()));
  }
  const OnDevice dx(x), dy(y);
  const OnDevice<uint64_t> out(std::ssize(x));
  launch(samples::mix_pairs, {kBlocks}, dx.data(), dy.data(), out.data());
  EXPECT_EQ(out.values(), expected);
}

TEST_F(Emulator, CountsTheSectorsOfStridedReads) {
  const OnDevice from(counting<int>(16 * kThreads));
  const OnDevice<int> to(kThreads);
  // A warp writes 4 sectors, and reads as many as the stride spreads it over.
  for (const auto& [stride, read] : {std::pair(0, 1), {1, 4}, {2, 8}, {16, 32}}) {
    start_counting();
    launch(samples::copy, {}, from.data(), to.data(), stride);
    const Traffic traffic = stop_counting();
    EXPECT_EQ(traffic.blocks, 1);
    EXPECT_EQ(traffic.sectors, 2 * (4 + read));
    EXPECT_EQ(traffic.least_sectors, 2 * (4 + std::min(read, 4)));
    EXPECT_EQ(traffic.bytes, 32 * (8 + (stride == 0 ? 1 : 2 * read)));
  }
}

TEST(Meter, CountsBankConflicts) {
  struct Request {
    int gap, bytes, passes, least;
  };
  for (const Request& each : {Request{0, 4, 1, 1},
                              {4, 4, 1, 1},
                              {8, 4, 2, 1},
                              {128, 4, 32, 1},
                              {132, 4, 1, 1},
                              {16, 16, 4, 4}}) {
    std::vector<uint64_t> addresses = counting<uint64_t>(32);
    for (uint64_t& address : addresses) address *= each.gap;
    Traffic traffic;
    Meter(traffic).shared_request(addresses, each.bytes);
    EXPECT_EQ(traffic.passes, each.passes) << each.gap;
    EXPECT_EQ(traffic.least_passes, each.least) << each.gap;
  }
}

TEST_F(Emulator, IndexesParametersLocalMemoryAndTablesThroughCalls) {
  samples::Table table = {};
  for (int i = 0; i < 100; ++i) table.values[i] = i * i;
  std::vector<int> expected;
  for (int i = 0; i < 100; ++i) {
    expected.push_back(i * i + (99 - i) * (99 - i) + std::array{2, 3, 5, 7}[i % 4]);
  }
  const OnDevice<int> out(100);
  launch(samples::look_up, {2, 50}, table, out.data());
  EXPECT_EQ(out.values(), expected);
}

TEST_F(Emulator, ShufflesVotesAndAddsAtomically) {
  std::vector<int> x(3 * kThreads, 2);
  x[kThreads + 40] = 7;
  const OnDevice dx(x), totals(std::vector{0, 0});
  launch(samples::sum, {3}, dx.data(), totals.data(), totals.data() + 1);
  EXPECT_EQ(totals.values(), (std::vector{6 * kThreads + 5, 1}));
}

TEST_F(Emulator, SynchronisesACooperativeGridThatFits) {
  std::vector<int> x = counting<int>(5 * kThreads);
  const OnDevice dx(x);
  const Shape shape = {.grid = 5, .cooperative = true};
  launch(samples::rotate, shape, dx.data(), 3);
  EXPECT_TRUE(found({"5 cooperating blocks, where the limit is 4"}));
  launch(samples::rotate, {5}, dx.data(), 3);
  EXPECT_TRUE(found({"trap"}));
  set_multiprocessors(3);
  launch(samples::rotate, shape, dx.data(), 3);
  set_multiprocessors(2);
  std::rotate(x.begin(), x.begin() + 3 * kThreads, x.end());
  EXPECT_EQ(dx.values(), x);
}

TEST_F(Emulator, GivesMuchSharedMemoryOnlyOnRequest) {
  constexpr int kBytes = 100 << 10;
  std::vector<float> x = counting<float>(4 * kThreads);
  const OnDevice dx(x);
  const auto allow = [](int bytes) {
    cudaFuncSetAttribute(reinterpret_cast<void*>(samples::reverse),
                         cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  launch(samples::reverse, {.shared = kBytes}, dx.data(), kBytes);
  EXPECT_TRUE(found({"dynamic shared memory, where the limit is 49152"}));
  allow(200 << 10);
  EXPECT_TRUE(found({"launch limit"}));
  allow(kBytes);
  launch(samples::reverse, {.shared = kBytes - 16}, dx.data(), kBytes);
  EXPECT_TRUE(found({"out of bounds", "thread 63"}));
  launch(samples::reverse, {.shared = kBytes}, dx.data(), kBytes);
  std::ranges::reverse(x);
  EXPECT_EQ(dx.values(), x);
}

TEST_F(Emulator, TellsTheBytesOfAWordApart) {
  const OnDevice<uint8_t> x(6);
  launch(samples::set_bytes, {1, 6}, x.data());
  EXPECT_EQ(x.values(), (std::vector<uint8_t>{1, 0, 3, 2, 5, 4}));
}

TEST_F(Emulator, HoldsHugeSparseAllocations) {
  constexpr int64_t kStride = int64_t{1} << 32;
  // Together these pass the end of the address range more than once, around one that stays.
  const OnDevice<int> out(2);
  for (int i = 0; i < 150; ++i) {
    const OnDevice<int> sparse(kStride + 1);
    cudaMemsetAsync(sparse.data(), 0, sizeof(int), stream());
    cudaMemcpyAsync(sparse.data() + kStride, &i, sizeof(i), cudaMemcpyHostToDevice, stream());
    launch(samples::copy, {1, 2}, sparse.data(), out.data(), kStride);
    ASSERT_EQ(out.values(), (std::vector{0, i}));
  }
}

TEST_F(Emulator, CountsLaunchesAndWaits) {
  const std::string name = "samebits::samples::copy(int const*, int*, long)";
  const OnDevice from(counting<int>(kThreads));
  const OnDevice<int> to(kThreads);
  const int64_t launches = launch_counts().at(name);
  const int64_t waits = synchronisations();
  samples::launch_copy(from.data(), to.data(), stream());
  EXPECT_EQ(launch_counts().at(name), launches + 1);
  EXPECT_EQ(synchronisations(), waits);
  cudaStreamSynchronize(stream());
  EXPECT_EQ(synchronisations(), waits + 1);
  EXPECT_EQ(to.values(), from.values());
}

// (1 + 2^-12)^2 - 1 is 2^-11 when the product is rounded first, and 2^-24 more when it is not.
const std::vector<float> kCanary = {0x1.001p0F, 0x1.001p0F, -1};

TEST_F(Emulator, ShowsAContractedMultiplyAdd) {
  const OnDevice separate(kCanary), contracted(kCanary);
  launch(samples::multiply_add, {1, 1}, separate.data());
  launch(samples::contracted_multiply_add, {1, 1}, contracted.data());
  EXPECT_EQ(separate.values()[0], 0x1p-11F);
  EXPECT_EQ(contracted.values()[0], 0x1p-11F + 0x1p-24F);
}

TEST_F(Emulator, IgnoresAndKeepsTheHostsRoundingMode) {
  const OnDevice x(kCanary);
  std::fesetround(FE_UPWARD);
  launch(samples::multiply_add, {1, 1}, x.data());
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(x.values()[0], 0x1p-11F);
}

TEST_F(Emulator, RefusesFusableAndApproximateInstructions) {
  const OnDevice x(kCanary);
  launch(samples::fusable_multiply, {1, 1}, x.data());
  EXPECT_TRUE(found({"unknown instruction mul.f32", "fusable_multiply"}));
  launch(samples::calls_expf, {1, 1}, x.data());
  EXPECT_TRUE(found({"unknown instruction", "calls_expf"}));
}

TEST_F(Emulator, RejectsEachMistake) {
  const std::pair<Mistake, const char*> cases[] = {
      {Mistake::kNoBarrierAfterWrite, "uninitialised read"},
      {Mistake::kNoBarrierAfterRead, "race: "},
      {Mistake::kNoWarpBarrier, "race: a read that no barrier separates from a write by thread 1 "},
      {Mistake::kNoGridBarrier, "from a write by thread 0 of block 0\n  by thread 0 of block 1"},
      {Mistake::kPlainWriteAmongAtomics, "from a write by thread 31 of block 0 and others"},
      {Mistake::kGlobalOverrun, "4 bytes at offset 512 of 512\n  by thread 63 of block 1"},
      {Mistake::kGlobalUnderrun, "4 bytes at offset -4 of 512"},
      {Mistake::kSharedOverrun, "4 bytes at offset 256 of 256"},
      {Mistake::kMisaligned, "misaligned: 8 bytes"},
      {Mistake::kUninitialisedShared, "uninitialised read\n  by thread 63 of block 0"},
      {Mistake::kStaleRead, "stale read"},
      {Mistake::kDivergentWarps, "divergent barrier: other warps"},
      {Mistake::kDivergentLanes, "divergent barrier: other lanes"},
      {Mistake::kShuffleFromExited, "shuffle from lane 16"},
      {Mistake::kPartialMask, "full member mask"},
      {Mistake::kDivisionByZero, "division by zero"}};
  const auto run = [](Mistake mistake) {
    const OnDevice x(std::vector<int>(2 * kThreads));
    return launch(samples::make_mistake, {.grid = 2, .cooperative = true}, mistake, x.data());
  };
  EXPECT_EQ(run(static_cast<Mistake>(-1)), cudaSuccess);
  for (const auto& [mistake, finding] : cases) {
    const cudaError_t error = run(mistake);
    EXPECT_EQ(cudaGetLastError(), error);
    EXPECT_TRUE(found({finding, cudaGetErrorString(error), "sample_kernels.ptx:", "make_mistake"}));
  }
  run(Mistake::kBlockSkipsGridBarrier);
  EXPECT_TRUE(found({"deadlock"}));
}

TEST_F(Emulator, RejectsLaunchesPastTheLimits) {
  for (const Shape shape :
       {Shape{0}, Shape{{1, 65536}}, Shape{1, 0}, Shape{1, {1, 1, 65}}, Shape{1, {32, 33}}}) {
    launch(samples::set_bytes, shape, nullptr);
    EXPECT_TRUE(found({"launch limit"}));
  }
  launch(samples::reverse, {1, kThreads + 1}, nullptr, 0);
  EXPECT_TRUE(found({"65 threads in a block, where the limit is 64"}));
}

TEST_F(Emulator, RejectsBadPointers) {
  const std::vector<int> host(kThreads);
  const OnDevice<int> to(kThreads), unwritten(kThreads), elsewhere(kThreads, /*device=*/1);
  const int* freed = OnDevice(host).data();
  const std::pair<const int*, const char*> cases[] = {{host.data(), "not device memory"},
                                                      {nullptr, "not device memory"},
                                                      {freed, "freed"},
                                                      {unwritten.data(), "uninitialised"},
                                                      {elsewhere.data(), "wrong device"}};
  for (const auto& [from, finding] : cases) {
    samples::launch_copy(from, to.data(), stream());
    EXPECT_TRUE(found({finding}));
  }
  EXPECT_THROW(unwritten.values(), std::runtime_error);
  EXPECT_TRUE(found({"cudaMemcpyAsync: uninitialised"}));
  cudaMemcpyAsync(to.data(), host.data(), 4, cudaMemcpyDeviceToHost, stream());
  EXPECT_TRUE(found({"direction"}));
  cudaMemsetAsync(to.data(), 0, kThreads * sizeof(int) + 1, stream());
  EXPECT_TRUE(found({"out of bounds"}));
  cudaFreeAsync(to.data() + 1, stream());
  EXPECT_TRUE(found({"invalid free"}));
}

TEST_F(Emulator, RejectsWorkOnTheWrongStreamOrDevice) {
  const OnDevice from(counting<int>(kThreads));
  const OnDevice<int> to(kThreads);
  samples::launch_copy(from.data(), to.data(), stream(1));
  EXPECT_TRUE(found({"wrong device: the stream"}));
  samples::launch_copy(from.data(), to.data(), nullptr);
  EXPECT_TRUE(found({"wrong stream"}));

  cudaStreamSynchronize(stream());
  samples::launch_copy(from.data(), to.data(), nullptr);
  EXPECT_EQ(cudaMemsetAsync(from.data(), 0, 4, stream()), cudaErrorInvalidValue);
  EXPECT_TRUE(found({"wrong stream"}));
  cudaStreamSynchronize(nullptr);
  EXPECT_EQ(to.values(), from.values());
}

TEST_F(Emulator, SurvivesAndReportsHostAccess) {
  const OnDevice x(std::vector{1});
  volatile int* pointer = x.data();
  *pointer = 2;
  EXPECT_TRUE(found({"host access"}));
  EXPECT_NE(*pointer, 1);
  EXPECT_TRUE(found({"host access"}));
  EXPECT_EQ(x.values(), std::vector{1});
}

}  // namespace
}  // namespace samebits::emulator
