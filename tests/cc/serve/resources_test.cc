// Allocations, locks and threads. The linker sends malloc, free and pthread_mutex_lock through
// here.
#include <gtest/gtest.h>
#include <pthread.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <latch>
#include <mutex>
#include <new>
#include <thread>
#include <vector>

#include "tests/cc/serve/support.h"

namespace {

// Each thread's own. Volatile, as the compiler takes it that malloc changes no variable.
thread_local volatile int64_t allocations = 0;
thread_local volatile int64_t live = 0;
thread_local volatile int64_t locks = 0;
thread_local volatile int64_t doomed = -1;  // The number of the allocation that fails.

}  // namespace

extern "C" {
void* __real_malloc(size_t bytes);
void __real_free(void* memory);
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);

void* __wrap_malloc(size_t bytes) {
  allocations = allocations + 1;
  if (allocations == doomed) return nullptr;
  live = live + 1;
  return __real_malloc(bytes);
}

void __wrap_free(void* memory) {
  if (memory != nullptr) live = live - 1;
  __real_free(memory);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  locks = locks + 1;
  return __real_pthread_mutex_lock(mutex);
}
}

void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return __wrap_malloc(bytes); }
void* operator new(size_t bytes) {
  if (void* const memory = __wrap_malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { __wrap_free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { __wrap_free(memory); }

namespace samebits::test {
namespace {

int64_t thread_count() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

int64_t resident_kibibytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) / 1024;
}

Model whole_model(Cell cell) {
  Model model = Model::recurrent(cell, 24, 160, 2);
  model.set("embedding.weight", {10, 24});
  model.set("norm.weight", {160});
  model.set("head.weight", {10, 160});
  model.set("head.bias", {10});
  return model;
}

TEST(Resources, TheCountersWork) {
  const int64_t before = allocations;
  const int64_t locks_before = locks;
  std::mutex mutex;
  const std::lock_guard guard(mutex);
  EXPECT_NE(allocate_on_cpu(1), nullptr);
  EXPECT_EQ(allocations - before, 2);  // The block, and its reference count.
  EXPECT_EQ(locks - locks_before, 1);
}

TEST(Resources, AWarmStepAllocatesNothingTakesNoLockAndStartsNoThread) {
  for (const Cell cell : {Cell::kLltm, Cell::kLstm, Cell::kGru}) {
    for (const int threads : {1, 2}) {
      Context context(threads);
      const int64_t threads_before = thread_count();
      const Model model = whole_model(cell);
      const Embedding embedding(context, model.dict(), "embedding");
      const Recurrent layer(context, model.dict(), "rnn");
      const LayerNorm norm(context, model.dict(), "norm");
      const Linear head(context, model.dict(), "head");
      StreamState a = layer.new_state(context);
      StreamState b = layer.new_state(context);
      const std::array<int64_t, 2> symbols = {3, 9};
      const Tensor x = empty(context, {2, 24});
      const Tensor y = empty(context, {2, 160});
      const Tensor logits = empty(context, {2, 10});
      const auto steps = [&] {
        embedding(context, {symbols.data(), {2}}, x);
        layer.step(context, x.select(0, 0), a, y.select(0, 0));
        layer.step(context, x, std::array{&a, &b}, y);
        head(context, norm(context, y, y), logits);
      };
      steps();
      const int64_t before = allocations;
      const int64_t locks_before = locks;
      for (int i = 0; i < 10; ++i) steps();
      EXPECT_EQ(allocations - before, 0);
      EXPECT_EQ(locks - locks_before, 0);
      EXPECT_LE(thread_count(), threads_before);
    }
  }
}

// Fails the first allocation of `body`, then the second, and so on until it gets through.
template <class Body, class Check>
void fail_each_allocation(const Body& body, const Check& after_failure) {
  // Once the cache of freed blocks is full, it lets one go for each that it keeps.
  std::vector<std::shared_ptr<void>> blocks(256);
  for (auto& block : blocks) block = allocate_on_cpu(64 << 10);
  blocks.clear();
  for (int64_t nth = 1;; ++nth) {
    const int64_t before = live;
    bool failed = true;
    doomed = allocations + nth;
    try {
      body();
      failed = false;
    } catch (const Error& error) {
      doomed = -1;
      EXPECT_EQ(error.kind(), ErrorKind::kMemory) << error.what();
    } catch (const std::bad_alloc&) {
    }
    doomed = -1;
    ASSERT_EQ(live - before, 0) << "a leak when allocation " << nth << " fails";
    if (!failed) {
      EXPECT_GT(nth, 3);
      return;
    }
    after_failure();
  }
}

TEST(Resources, AFailedAllocationLeavesTheStreamsAsTheyWere) {
  for (const Cell cell : {Cell::kLltm, Cell::kLstm, Cell::kGru}) {
    Context context;
    // The second layer is the wider, so it needs more scratch after the first has run.
    const Recurrent layer(context, Model::recurrent(cell, 3, 40, 2).dict(), "rnn");
    const Tensor x = noise({4, 2, 3}, 1);
    StreamState a = layer.new_state(context);
    StreamState b = layer.new_state(context);
    layer.step(context, x, std::array{&a, &b});
    const std::string before = a.save(context) + b.save(context);
    fail_each_allocation(
        [&] {
          Context cold;
          layer.step(cold, x, std::array{&a, &b});
        },
        [&] { EXPECT_EQ(a.save(context) + b.save(context), before); });
    EXPECT_NE(a.save(context) + b.save(context), before);
  }
}

TEST(Resources, AFailedAllocationWhileLoadingLeaksNothing) {
  const std::string path = testing::TempDir() + "model";
  std::ofstream(path, std::ios::binary) << Model::recurrent(Cell::kLstm, 3, 4, 2).file();
  const auto descriptors = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd"));
  };
  const auto before = descriptors();
  fail_each_allocation(
      [&] {
        Context context;
        const Recurrent layer(context, StateDict::open(path), "rnn");
        layer.restore_state(context, layer.new_state(context).save(context));
      },
      [&] { EXPECT_EQ(descriptors(), before); });
}

TEST(Resources, EightThreadsStepOneLayerAMillionTimes) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  constexpr int64_t kSteps = 500;
#else
  constexpr int64_t kSteps = 125000;
#endif
  constexpr int kThreads = 8;
  constexpr int64_t kPeriod = 50;
  Context context;
  const Recurrent layer(context, Model::recurrent(Cell::kLstm, 16, 32, 1).dict(), "rnn");
  const Tensor inputs = noise({kThreads, kPeriod, 16}, 1);
  const auto mix = [](uint64_t hash, const TensorView& y) {
    return hash * 31 + std::hash<std::string_view>()({static_cast<const char*>(y.data), 32 * 4});
  };

  std::array<uint64_t, kThreads> hashes = {};
  std::array<int64_t, kThreads> allocated = {};
  std::latch warm(kThreads + 1);
  std::vector<std::jthread> threads;
  for (int id = 0; id < kThreads; ++id) {
    threads.emplace_back([&, id] {
      Context mine;
      StreamState stream = layer.new_state(mine);
      const Tensor y = empty(mine, {32});
      int64_t before = 0;
      for (int64_t t = 0; t < kSteps; ++t) {
        layer.step(mine, inputs.select(0, id).select(0, t % kPeriod), stream, y);
        hashes[id] = mix(hashes[id], y);
        if (t > 0) continue;
        before = allocations;
        warm.arrive_and_wait();
      }
      allocated[id] = allocations - before;
    });
  }
  warm.arrive_and_wait();
  const int64_t resident = resident_kibibytes();
  threads.clear();
  if (kSteps * kThreads >= 1000000) {
    EXPECT_LT(resident_kibibytes() - resident, 512);
  }

  for (int id = 0; id < kThreads; ++id) {
    StreamState stream = layer.new_state(context);
    uint64_t hash = 0;
    for (int64_t t = 0; t < kSteps; t += kPeriod) {
      const Tensor y = layer.step(context, inputs.select(0, id), stream);
      for (int64_t row = 0; row < kPeriod; ++row) hash = mix(hash, y.select(0, row));
    }
    EXPECT_EQ(hashes[id], hash);
    EXPECT_EQ(allocated[id], 0);
  }
}

}  // namespace
}  // namespace samebits::test
