// Checks, views and the thread pool.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>
#include <vector>

#include "samebits/ops/arithmetic.h"
#include "samebits/ops/elementwise.h"
#include "samebits/ops/memory.h"
#include "samebits/ops/reduce.h"

namespace samebits {
namespace {

template <class Function>
std::string message_of(ErrorKind kind, const Function& function) {
  try {
    function();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind);
    return error.what();
  }
  return "no error";
}

TEST(Check, EvaluatesItsMessageOnlyOnFailure) {
  int evaluated = 0;
  SAMEBITS_CHECK(evaluated == 0, "count ", ++evaluated);
  EXPECT_EQ(evaluated, 0);
  EXPECT_EQ(message_of(ErrorKind::kValue,
                       [&] {
                         SAMEBITS_CHECK(false, "op: ", ++evaluated, " ", Dims{2, 3}, " ",
                                        DType::kBFloat16, " ", Device::cuda(1));
                       }),
            "op: 1 (2, 3) bfloat16 cuda:1");
}

TEST(HalfPrecision, IsComputedInFloat32AndRoundedOnce) {
  Context context;
  // 256, 1 and 1. In bfloat16, 256 + 1 would be 256.
  const uint16_t bits[] = {0x4380, 0x3f80, 0x3f80};
  const Tensor total = sum(context, TensorView(bits, DType::kBFloat16, {3}));
  EXPECT_EQ(total.dtype, DType::kBFloat16);
  EXPECT_EQ(*cast(context, total, DType::kFloat32).data_as<float>(), 258);
}

TEST(TensorView, SlicesShareMemory) {
  const float values[] = {0, 1, 2, 3, 4, 5};
  const TensorView matrix(values, {2, 3});
  EXPECT_EQ(*matrix.transpose(0, 1).select(0, 2).narrow(0, 1, 1).data_as<float>(), 5);
  EXPECT_FALSE(matrix.transpose(0, 1).is_contiguous());
  EXPECT_EQ(matrix.unsqueeze(1).expand({4, 2, 5, 3}).strides, (Dims{0, 3, 0, 1}));
}

TEST(TensorView, SizesHave64Bits) {
  const float value = 0;
  const TensorView wide = TensorView(&value, {1, 1}).expand({int64_t{1} << 31, int64_t{1} << 31});
  EXPECT_EQ(wide.numel(), int64_t{1} << 62);
  Context context;
  EXPECT_EQ(message_of(ErrorKind::kMemory, [&] { exp(context, wide); }),
            "cannot allocate 4611686018427387904 elements of 4 bytes");
}

TEST(TensorView, RefusesWhatDoesNotFit) {
  const float values[6] = {};
  const TensorView matrix(values, {2, 3});
  EXPECT_THROW(matrix.narrow(1, 2, 2), Error);
  EXPECT_THROW(matrix.select(2, 0), Error);
  EXPECT_THROW(matrix.expand({2, 4}), Error);
  EXPECT_THROW(matrix.transpose(0, 1).reshape({6}), Error);
  EXPECT_THROW(matrix.data_as<double>(), Error);
  EXPECT_THROW(TensorView(values, {-1}), Error);
  EXPECT_THROW(TensorView(values, {int64_t{1} << 40, int64_t{1} << 40}), Error);
}

TEST(Device, MissingGpuIsAnError) {
  if (!cuda_devices().empty()) GTEST_SKIP() << "this machine has a GPU";
  Context context;
  const std::string message = message_of(
      ErrorKind::kRuntime, [&] { empty(context, {1}, DType::kFloat32, Device::cuda()); });
  EXPECT_NE(message.find("CUDA"), std::string::npos) << message;
}

TEST(ThreadPool, RunsEachTaskOnceForManyCallers) {
  const std::unique_ptr<Executor> pool = make_thread_pool(4);
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (int turn = 0; turn < 400; ++turn) {
        std::vector<int> calls(turn % 11);
        pool->run(turn % 11, Task([&](int index) { ++calls[index]; }));
        wrong += calls != std::vector<int>(calls.size(), 1);
        // Long enough for the workers to fall asleep.
        if (turn % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      }
    });
  }
  for (std::thread& caller : callers) caller.join();
  EXPECT_EQ(wrong, 0);
}

TEST(ThreadPool, WakesItsWorkers) {
  const std::unique_ptr<Executor> pool = make_thread_pool(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  std::atomic<bool> second_started = false;
  pool->run(2, Task([&](int index) {
              if (index == 1) second_started = true;
              while (!second_started) std::this_thread::yield();
            }));
  EXPECT_TRUE(second_started);
}

}  // namespace
}  // namespace samebits
