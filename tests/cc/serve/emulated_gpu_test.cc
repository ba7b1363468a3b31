// The serving layers on the emulated GPU give the CPU's bits.
#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "tests/cc/serve/support.h"
#include "tests/emulator/emulator.h"

namespace samebits::test {
namespace {

constexpr Device kGpu = Device::cuda(1);

class EmulatedGpu : public testing::Test {
 protected:
  void TearDown() override {
    EXPECT_EQ(emulator::take_findings(), std::vector<std::string>());
    EXPECT_EQ(emulator::live_allocations(), 0);
  }

  Context context;
};

TEST_F(EmulatedGpu, ACallMakesNoContextOnAnotherDevice) {
  std::thread([&] {
    copy_to(context, exp(context, copy_to(context, noise({3}, 1), kGpu)), Device::cpu());
    EXPECT_TRUE(emulator::has_made_context(1));
    EXPECT_FALSE(emulator::has_made_context(0));
  }).join();
}

TEST_F(EmulatedGpu, StreamsMoveBetweenDevices) {
  for (const Model& model :
       {Model::recurrent(Cell::kLltm, 3, 5, 2), Model::recurrent(Cell::kGru, 3, 5, 2),
        Model::recurrent(Cell::kLstm, 3, 5, 2, 4)}) {
    const std::string file = model.file();
    const Tensor input = noise({3, 2, 3}, 1);
    const Recurrent on_cpu(context, model.dict(), "rnn");
    StreamState warm = on_cpu.new_state(context);
    on_cpu.step(context, input.select(1, 0), warm);

    const auto run = [&](Device device) {
      const Recurrent layer(context, StateDict::parse(file), "rnn", device);
      const Tensor x = copy_to(context, input, device);
      StreamState a = layer.restore_state(context, warm.save(context));
      StreamState b = layer.new_state(context);
      const std::array<int64_t, 2> lengths = {1, 3};
      std::string all = bytes_of(layer(context, x).output);
      all += bytes_of(layer.step(context, x, std::array{&a, &b}, {}, TensorView(&lengths[0], {2})));
      all += bytes_of(layer.step(context, x.select(0, 1), std::array{&b, &a}));
      all += bytes_of(layer.step(context, x.select(0, 2).select(0, 0), a));
      return all + a.save(context) + b.save(context);
    };
    EXPECT_EQ(run(kGpu), run(Device::cpu()));
  }
}

TEST_F(EmulatedGpu, WholeModel) {
  Model model = Model::recurrent(Cell::kLstm, 3, 4, 2, 0, 2);
  model.set("embedding.weight", {6, 3});
  model.set("norm.weight", {8});
  model.set("head.weight", {6, 8});
  Tensor& half = model.tensors["head.bias"] = empty(context, {6}, DType::kFloat16);
  std::fill_n(static_cast<uint16_t*>(half.data), 6, 0x3555);
  const std::array<int64_t, 6> symbols = {0, 5, 2, 2, 4, 1};

  const auto run = [&](Device device) {
    Model moved = model;  // The weights come from the device's own memory, as Python's do.
    for (auto& [key, tensor] : moved.tensors) tensor = copy_to(context, tensor, device);
    const StateDict dict = moved.dict();
    Tensor x = copy_to(context, {symbols.data(), {3, 2}}, device);
    x = Embedding(context, dict, "embedding", device)(context, x);
    x = Recurrent(context, dict, "rnn", device)(context, x).output;
    x = LayerNorm(context, dict, "norm", device)(context, x);
    return bytes_of(Linear(context, dict, "head", device)(context, x));
  };
  EXPECT_EQ(run(kGpu), run(Device::cpu()));
}

TEST_F(EmulatedGpu, ExportedModels) {
  for (const auto& [name, file] : model_files()) {
    const auto run = [&](Device device) {
      const samebits::Model model(context, StateDict::parse(file), device);
      const std::vector<Tensor> inputs = inputs_for(model, 6, device);
      std::string all;
      for (const Tensor& output :
           model(context, std::vector<TensorView>(inputs.begin(), inputs.end()))) {
        EXPECT_EQ(output.device, device);
        all += bytes_of(output);
      }
      return all;
    };
    EXPECT_TRUE(run(kGpu) == run(Device::cpu())) << name;
  }
}

TEST_F(EmulatedGpu, InputMustBeOnTheLayersDevice) {
  const Recurrent layer(context, Model::recurrent(Cell::kGru, 3, 5, 1).dict(), "rnn", kGpu);
  EXPECT_ERROR(layer(context, noise({1, 1, 3}, 1)), "input must be on cuda:1 as the layer is");
}

}  // namespace
}  // namespace samebits::test
