#include "samebits/ops/convolution.h"

#include <gtest/gtest.h>

#include <vector>

namespace samebits {
namespace {

using Floats = std::vector<float>;

Floats values_of(const Tensor& tensor) {
  return {tensor.data_as<float>(), tensor.data_as<float>() + tensor.numel()};
}

constexpr float kSignal[] = {1, 10, 100, 1000};
constexpr float kFilters[] = {1, 2, 3, 4};

TEST(Convolution, TakesOptionsByName) {
  Context context;
  const TensorView x(kSignal, {1, 1, 4});
  const TensorView weight(kFilters, {1, 1, 3});
  const float half = 0.5;
  EXPECT_EQ(values_of(convolution(context, x, weight)), Floats({321, 3210}));
  EXPECT_EQ(values_of(convolution(context, x, weight, TensorView(&half, {1}),
                                  {.stride = {2}, .padding = {1}})),
            Floats({32.5, 3210.5}));
  EXPECT_EQ(values_of(convolution(context, x.narrow(2, 0, 2), weight, {},
                                  {.stride = {2}, .transposed = true})),
            Floats({1, 2, 13, 20, 30}));
}

TEST(Convolution, WritesOutInAnyLayoutAndOverItsInput) {
  Context context;
  Floats memory = {1, 10, 100, 1000};
  const TensorView x(memory.data(), {1, 2, 2});
  convolution(context, x, TensorView(kFilters, {2, 2, 1}), {}, {}, x.transpose(1, 2));
  EXPECT_EQ(memory, Floats({201, 403, 2010, 4030}));
}

TEST(Convolution, RefusesAnOutOfAnotherShape) {
  Context context;
  Floats memory(3);
  const auto call = [&] {
    convolution(context, TensorView(kSignal, {1, 1, 4}), TensorView(kFilters, {1, 1, 3}), {}, {},
                TensorView(memory.data(), {1, 1, 3}));
  };
  EXPECT_THROW(call(), Error);
}

}  // namespace
}  // namespace samebits
