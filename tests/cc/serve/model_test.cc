// Exported models: their memory, their threads, and files that are not to be trusted.
#include <gtest/gtest.h>

#include <algorithm>
#include <thread>

#include "tests/cc/serve/support.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace samebits::test {
namespace {

class Counting final : public Allocator {
 public:
  std::shared_ptr<void> allocate(size_t bytes, Device /*device*/, Stream /*stream*/) override {
    if (allowed-- == 0) return nullptr;
    ++calls;
    peak = std::max(peak, live += bytes);
    const std::shared_ptr<void> memory = allocate_on_cpu(bytes);
    return {memory.get(), [this, memory, bytes](void*) { live -= bytes; }};
  }

  int64_t allowed = -1;
  size_t calls = 0;
  size_t live = 0;
  size_t peak = 0;
};

samebits::Model stored(Context& context, const std::string& name) {
  return {context, StateDict::parse(model_files().at(name))};
}

std::vector<Tensor> run(Context& context, const samebits::Model& model,
                        const std::vector<Tensor>& inputs) {
  return model(context, std::vector<TensorView>(inputs.begin(), inputs.end()));
}

std::string bytes_of_all(const std::vector<Tensor>& tensors) {
  std::string all;
  for (const Tensor& each : tensors) all += bytes_of(each);
  return all;
}

TEST(ExportedModel, ShapesSeenBeforeTakeOnlyTheirOutputs) {
  for (const auto& [name, file] : model_files()) {
    Counting heap;
    Context context;
    context.set_allocator(&heap);
    const samebits::Model model = stored(context, name);
    const std::vector<Tensor> inputs[] = {inputs_for(model, 6), inputs_for(model, 9)};
    const std::string first[] = {bytes_of_all(run(context, model, inputs[0])),
                                 bytes_of_all(run(context, model, inputs[1]))};
    for (const int i : {0, 1, 0}) {
      heap.calls = 0;
      const std::vector<Tensor> outputs = run(context, model, inputs[i]);
      // A statement whose result is an output takes such memory for its other results too.
      EXPECT_LE(heap.calls, outputs.size() * (name == "text" || name == "cache" ? 1 : 3)) << name;
      EXPECT_TRUE(bytes_of_all(outputs) == first[i]) << name;
    }
  }
}

TEST(ExportedModel, WeightsAreHeldOnceAndResultsShareMemory) {
  constexpr size_t kLayers = 8;
  constexpr size_t kMatrix = sizeof(float) * 256 * 256;
  std::string program = R"(%0 = input \"x\" \"float32\" [256 256]\n)";
  std::string header = "{";
  for (size_t i = 0; i < kLayers; ++i) {
    const auto text = [&](size_t factor, size_t more) { return std::to_string(factor * i + more); };
    program += "%" + text(2, 1) + R"( = weight \")" + text(1, 0) + R"(\"\n%)" + text(2, 2) +
               " = linear %" + text(2, 0) + " %" + text(2, 1) + R"(\n)";
    header += '"' + text(1, 0) + R"(":{"dtype":"F32","shape":[256,256],"data_offsets":[)" +
              text(kMatrix, 0) + "," + text(kMatrix, kMatrix) + "]},";
  }
  header +=
      R"("__metadata__":{"samebits.format":"1","samebits.numerics":"1","samebits.program":")" +
      program + R"(output \"y\" \"float32\" [256 256] [0 1] %16"}})";
  header.append(-header.size() % 8, ' ');
  const std::string file = file_of(header, std::string(kLayers * kMatrix, '\0'));

  Counting heap;
  Context context;
  context.set_allocator(&heap);
  const samebits::Model model(context, StateDict::parse(file));
  EXPECT_EQ(heap.live, kLayers * kMatrix);
  EXPECT_EQ(heap.peak, (kLayers + 1) * kMatrix);  // One of them, while it was being packed.
  model(context, {noise({256, 256}, 1)});
  EXPECT_LT(heap.peak, (kLayers + 5) * kMatrix);  // Two between layers, the output, and scratch.
  EXPECT_ERROR(samebits::Model(context, StateDict::parse(file), {}, kMatrix * 3 / 2)(
                   context, {noise({256, 256}, 1)}),
               "would pass the memory limit");
}

TEST(ExportedModel, ADecodingStepDoesNotCopyTheCache) {
  Counting heap;
  Context context;
  context.set_allocator(&heap);
  const samebits::Model model = stored(context, "cache");
  std::vector<Tensor> inputs = inputs_for(model, 1);
  int moves = 0;
  for (int step = 0; step < 100; ++step) {
    const std::vector<Tensor> outputs = run(context, model, inputs);
    moves += outputs[1].data != inputs[1].data ? 1 : 0;
    EXPECT_EQ(bytes_of(outputs[2].narrow(2, 0, step + 1)), bytes_of(inputs[2]));
    std::copy(outputs.begin() + 1, outputs.end(), inputs.begin() + 1);
  }
  EXPECT_EQ(moves, 6);  // Its room doubles.
}

TEST(ExportedModel, ARunThatFindsNoMemoryLeavesItWhole) {
  Counting heap;
  {
    Context context;
    context.set_allocator(&heap);
    const samebits::Model model = stored(context, "text");
    const std::vector<Tensor> inputs = inputs_for(model, 6);
    std::vector<Tensor> outputs;
    int failures = 0;
    for (; outputs.empty(); ++failures) {
      heap.allowed = failures;
      error_of([&] { outputs = run(context, model, inputs); });
    }
    heap.allowed = -1;
    EXPECT_GT(failures, 10);
    EXPECT_EQ(context.allocator(), &heap);
    EXPECT_EQ(bytes_of_all(outputs), bytes_of_all(run(context, stored(context, "text"), inputs)));
  }
  EXPECT_EQ(heap.live, 0);
}

TEST(ExportedModel, ThreadsShareAModelAndACache) {
  Context context;
  const samebits::Model model = stored(context, "cache");
  std::vector<Tensor> start = run(context, model, inputs_for(model, 6));
  const auto decode = [&](std::vector<Tensor> state, int seed) {
    Context own(1 + seed % 2);
    for (int step = 0; step < 20; ++step) {
      state[0] = noise(inputs_for(model, 1)[0].shape, seed * 100 + step);
      state = run(own, model, state);
    }
    return bytes_of_all(state);
  };
  std::string found[4];
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) threads.emplace_back([&, i] { found[i] = decode(start, i); });
  }
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(found[i] == decode(start, i));
  EXPECT_TRUE(found[0] != found[1]);
}

// The quick, seeded form of //tests/cc/serve:fuzz.
TEST(ExportedModel, MutatedProgramsGiveAResultOrAnError) {
  Context context;
  int loaded = 0;
  // --gtest_repeat goes on to other seeds.
  static uint64_t seed = 0;
  for (const uint64_t end = seed + 3000; seed < end; ++seed) {
    const std::string file = mutated_model(seed);
    LLVMFuzzerTestOneInput(reinterpret_cast<const uint8_t*>(file.data()), file.size());
    const auto load = [&] { samebits::Model(context, StateDict::parse(file), {}, 1 << 20); };
    loaded += error_of(load) == "no error" ? 1 : 0;
  }
  EXPECT_GT(loaded, 1000) << "too few programs get as far as running";
}

}  // namespace
}  // namespace samebits::test
