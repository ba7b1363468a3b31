// The cache of freed CPU memory.
#include "samebits/core/allocator.h"

#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

namespace samebits {
namespace {

constexpr size_t kKibi = 1 << 10;
constexpr size_t kMebi = 1 << 20;

#if defined(__SANITIZE_ADDRESS__)

TEST(AllocatorDeathTest, AddressSanitizerSeesAUseAfterFree) {
  auto* const freed = static_cast<volatile char*>(allocate_on_cpu(kMebi).get());
  EXPECT_DEATH(*freed = 1, "use-after-free");
}

#elif !defined(__SANITIZE_THREAD__)  // Each has a malloc of its own.

int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

size_t allocated_bytes() { return mallinfo2().uordblks + mallinfo2().hblkhd; }

TEST(Allocator, RepeatedWorkTouchesNoNewPage) {
  const auto work = [] {
    std::vector<std::shared_ptr<void>> results;
    for (size_t bytes = 100 * kKibi; bytes < 3 * kMebi; bytes += 100 * kKibi) {
      std::memset(results.emplace_back(allocate_on_cpu(bytes)).get(), 1, bytes);
    }
  };
  const int64_t before = page_faults();
  work();
  const int64_t warm = page_faults();
  work();
  EXPECT_LT(page_faults() - warm, (warm - before) / 100 + 8);
}

TEST(Allocator, KeepsNoMoreThanItsBound) {
  const size_t before = allocated_bytes();
  for (const size_t bytes : {65 * kMebi, 3 * kMebi, 64 * kKibi}) {
    std::vector<std::shared_ptr<void>> blocks(bytes > 64 * kMebi ? 2 : 300);
    for (auto& block : blocks) block = allocate_on_cpu(bytes);
    blocks.clear();
    const size_t kept = bytes > 64 * kMebi ? 0 : std::min(256 * kMebi, 256 * bytes);
    EXPECT_LT(allocated_bytes(), before + kept + kMebi) << bytes;
  }
}

#endif

TEST(Allocator, NoTwoOwnersShareABlock) {
  std::atomic<int> wrong = 0;
  std::vector<std::jthread> threads;
  for (int id = 0; id < 4; ++id) {
    threads.emplace_back([&wrong, id] {
      for (size_t turn = 0; turn < 500; ++turn) {
        const size_t bytes = (64 + turn * 7 % 64) * kKibi;
        const std::shared_ptr<void> block = allocate_on_cpu(bytes);
        auto* const data = static_cast<char*>(block.get());
        std::memset(data, id, bytes);
        std::this_thread::yield();
        wrong += reinterpret_cast<uintptr_t>(data) % kAlignment != 0 || data[0] != id ||
                 data[bytes - 1] != id;
      }
    });
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace samebits
