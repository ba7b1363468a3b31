// Work splits evenly over far more threads than a test machine has.
#include "samebits/cpu/partition.h"

#include <gtest/gtest.h>

#include <vector>

#include "samebits/kernels/range.h"
#include "samebits/ops/elementwise.h"
#include "samebits/ops/matmul.h"
#include "samebits/ops/recurrent.h"

namespace samebits::cpu {
namespace {

constexpr int kThreads = 64;

// The speed-up that the largest part allows.
double speedup(const Grid& grid, int64_t rows, int64_t columns, int64_t unit) {
  const int64_t largest =
      piece(rows, grid.rows, 0).size() * piece(columns, grid.columns, 0, unit).size();
  return static_cast<double>(rows * columns) / static_cast<double>(largest);
}

TEST(Partition, PiecesCoverTheRangeOnce) {
  for (const int64_t size : {0, 1, 63, 64, 1000}) {
    for (const int64_t pieces : {1, 3, 64}) {
      int64_t next = 0;
      for (int64_t index = 0; index < pieces; ++index) {
        const Range range = piece(size, pieces, index, 16);
        EXPECT_EQ(range.begin, next);
        EXPECT_TRUE(range.begin % 16 == 0 || range.size() == 0);
        next = range.end;
      }
      EXPECT_EQ(next, size);
    }
  }
}

TEST(Partition, ProductsSplitEvenly) {
  const int64_t sizes[][2] = {{4096, 4096}, {1024, 1024}, {1001, 1001},
                              {256, 256},   {32, 3072},   {50000, 10}};
  for (const int64_t unit : {16, 64}) {
    for (const auto& [m, n] : sizes) {
      const Grid grid = partition_product(kThreads, m, n, unit);
      EXPECT_LE(grid.parts(), kThreads);
      EXPECT_GE(speedup(grid, m, n, unit), 0.74 * kThreads) << m << " by " << n;
    }
  }
  // No slivers, as each part packs its own operands.
  const Grid square = partition_product(kThreads, 4096, 4096, 16);
  EXPECT_GE(std::min(square.rows, square.columns), 4);
}

TEST(Partition, RecurrentLayersSplitEvenly) {
  const int64_t sizes[][2] = {{512, 128}, {64, 256}, {32, 512}, {8, 1024}, {1, 2048}};
  for (const auto& [batch, units] : sizes) {
    const int64_t weights = 4 * units * units;
    const Grid grid = partition_recurrence(kThreads, {100, batch, units / 16, weights, weights});
    EXPECT_LE(grid.parts(), kThreads);
    EXPECT_GE(speedup(grid, batch, units, 16), 0.9 * kThreads) << batch << " by " << units;
  }
}

TEST(Partition, ShortStepsStayOnOneThread) {
  constexpr int64_t kWeights = int64_t{4} * 128 * 128;
  for (const int64_t steps : {1, 100}) {
    EXPECT_EQ(partition_recurrence(kThreads, {steps, 1, 16, kWeights, kWeights}).parts(), 1);
  }
}

// Claims many threads, and notes the most tasks that it is given at once.
class Counter final : public Executor {
 public:
  int threads() const override { return kThreads; }
  void run(int count, Task task) override {
    most = std::max(most, count);
    for (int index = count - 1; index >= 0; --index) task(index);
  }

  int most = 0;
};

TEST(Partition, OperatorsUseEveryThreadOnlyForLargeWork) {
  const std::vector<float> zeros(1 << 20);
  const auto view = [&](const Dims& shape) { return TensorView(zeros.data(), shape); };
  const auto tasks = [](const auto& work) {
    Counter counter;
    Context context;
    context.set_executor(&counter);
    work(context);
    return counter.most;
  };
  EXPECT_EQ(tasks([&](Context& c) { exp(c, view({1 << 20})); }), kThreads);
  EXPECT_EQ(tasks([&](Context& c) { matmul(c, view({512, 64}), view({64, 512})); }), kThreads);
  EXPECT_EQ(tasks([&](Context& c) { matmul(c, view({4, 256, 64}), view({4, 64, 256})); }),
            kThreads);
  EXPECT_EQ(tasks([&](Context& c) { lltm(c, view({4, 512, 32}), view({192, 96}), view({192})); }),
            kThreads);
  EXPECT_EQ(tasks([&](Context& c) { exp(c, view({1000})); }), 0);
  EXPECT_EQ(tasks([&](Context& c) { matmul(c, view({32, 32}), view({32, 32})); }), 0);
}

}  // namespace
}  // namespace samebits::cpu
