// However a stream is fed, it gets the bits of the whole sequence.
#include <gtest/gtest.h>

#include <array>

#include "tests/cc/serve/support.h"

namespace samebits::test {
namespace {

constexpr int64_t kSteps = 6;
constexpr int64_t kBatch = 5;
constexpr int64_t kFeatures = 9;

struct Kind {
  Cell cell;
  int64_t units;
  int layers;
  int64_t projection;
};

class Streams : public testing::TestWithParam<Kind> {
 protected:
  // The same layers, one at a time, through the plain operators.
  Tensor by_operators() {
    Tensor x = input;
    for (int index = 0; index < kind.layers; ++index) {
      const std::string number = std::to_string(index);
      const auto weight = [&](const std::string& name) {
        return model.tensors.at(kind.cell == Cell::kLltm ? "rnn." + number + "." + name
                                                         : "rnn." + name + "_l" + number);
      };
      if (kind.cell == Cell::kLltm) {
        x = lltm(context, x, weight("weights"), weight("bias")).output;
        continue;
      }
      RnnWeights weights = {weight("weight_ih"), weight("weight_hh"), weight("bias_ih"),
                            weight("bias_hh")};
      if (kind.projection > 0) weights.weight_hr = weight("weight_hr");
      x = rnn(context, kind.cell, x, {&weights, 1}).output;
    }
    return x;
  }

  Context context;
  const Kind kind = GetParam();
  const Model model =
      Model::recurrent(kind.cell, kFeatures, kind.units, kind.layers, kind.projection);
  const Recurrent layer{context, StateDict::parse(model.file()), "rnn"};
  const Tensor input = noise({kSteps, kBatch, kFeatures}, 99);
  const Tensor expected = by_operators();
};

INSTANTIATE_TEST_SUITE_P(All, Streams,
                         testing::Values(Kind{Cell::kLltm, 20, 1, 0}, Kind{Cell::kLltm, 20, 2, 0},
                                         Kind{Cell::kGru, 33, 3, 0}, Kind{Cell::kLstm, 200, 2, 0},
                                         Kind{Cell::kLstm, 20, 2, 7}));

TEST_P(Streams, SizesComeFromTheKeys) {
  EXPECT_EQ(layer.cell(), kind.cell);
  EXPECT_EQ(layer.layers(), kind.layers);
  EXPECT_EQ(layer.directions(), 1);
  EXPECT_EQ(layer.input_size(), kFeatures);
  EXPECT_EQ(layer.hidden_size(), kind.units);
  EXPECT_EQ(layer.output_size(), expected.size(2));
  EXPECT_EQ(bytes_of(layer(context, input).output), bytes_of(expected));
}

TEST_P(Streams, AloneInChunksAndAcrossASave) {
  const TensorView x = input.select(1, 2);
  const TensorView y = expected.select(1, 2);
  for (const Isa isa : supported_isas()) {
    Context other(3);
    other.set_isa(isa);
    StreamState stream = layer.new_state(other);
    EXPECT_EQ(bytes_of(layer.step(other, x.select(0, 0), stream)), bytes_of(y.select(0, 0)));
    EXPECT_EQ(layer.step(other, x.narrow(0, 1, 0), stream).numel(), 0);
    EXPECT_EQ(bytes_of(layer.step(other, x.narrow(0, 1, 2), stream)), bytes_of(y.narrow(0, 1, 2)));
    StreamState restored = layer.restore_state(context, stream.save(other));
    StreamState fork = layer.new_state(context, stream.view());
    for (StreamState* each : {&stream, &restored, &fork}) {
      EXPECT_EQ(bytes_of(layer.step(other, x.narrow(0, 3, 3), *each)), bytes_of(y.narrow(0, 3, 3)));
    }
  }
}

TEST_P(Streams, InBatchesWhoseMembersAreAtDifferentSteps) {
  std::vector<StreamState> streams;
  std::array<StreamState*, kBatch> batch{};
  for (int b = 0; b < kBatch; ++b) streams.push_back(layer.new_state(context));
  for (int b = 0; b < kBatch; ++b) batch[b] = &streams[b];
  const std::array<int64_t, kBatch> lengths = {2, 0, 5, 1, 3};
  const Tensor first = layer.step(context, input, batch, {}, TensorView(lengths.data(), {kBatch}));

  const Tensor next = empty(context, {kBatch, kFeatures});
  for (int b = 0; b < kBatch; ++b) {
    copy(context, input.select(1, b).select(0, lengths[b]), next.select(0, b));
  }
  const Tensor columns = empty(context, {layer.output_size(), kBatch});
  Context two(2);
  layer.step(two, next, batch, columns.transpose(0, 1));
  for (int b = 0; b < kBatch; ++b) {
    const TensorView y = expected.select(1, b);
    EXPECT_EQ(bytes_of(first.select(1, b).narrow(0, 0, lengths[b])),
              bytes_of(y.narrow(0, 0, lengths[b])));
    EXPECT_EQ(bytes_of(first.select(1, b).select(0, 5)), std::string(4 * y.size(1), '\0'));
    EXPECT_EQ(bytes_of(columns.select(1, b)), bytes_of(y.select(0, lengths[b])));
  }
  EXPECT_EQ(layer.step(context, next.narrow(0, 0, 0), std::span(batch).first(0)).numel(), 0);
}

TEST(Step, OutMayBeTheInput) {
  Context context;
  const Recurrent layer(context, Model::recurrent(Cell::kGru, 8, 8, 2).dict(), "rnn");
  StreamState a = layer.new_state(context);
  StreamState b = layer.new_state(context);
  const Tensor x = noise({3, 8}, 1);
  const Tensor expected = layer.step(context, x, a);
  layer.step(context, x, b, x);
  EXPECT_EQ(bytes_of(x), bytes_of(expected));
}

TEST(Step, AMistakeLeavesTheStreamAsItWas) {
  Context context;
  const auto load = [&](const Model& model) { return Recurrent(context, model.dict(), "rnn"); };
  const Recurrent layer = load(Model::recurrent(Cell::kLstm, 3, 4, 1));
  const Recurrent gru = load(Model::recurrent(Cell::kGru, 3, 4, 1));
  const Tensor x = noise({2, 3}, 1);
  StreamState stream = layer.new_state(context);
  StreamState foreign = gru.new_state(context);
  layer.step(context, x, stream);
  const std::string before = stream.save(context);
  const auto with = [&](StreamState* other) { layer.step(context, x, std::array{&stream, other}); };

  EXPECT_ERROR(with(&stream), "only once");
  EXPECT_ERROR(with(nullptr), "stream 1 is null");
  EXPECT_ERROR(with(&foreign), "stream 1 was made by a layer of another cell");
  EXPECT_ERROR(layer.step(context, x, std::array{&stream}), "a row for each of the 1 streams");
  EXPECT_ERROR(layer.step(context, x.narrow(1, 0, 2), stream), "must have 3 features");
  EXPECT_ERROR(layer.step(context, x.unsqueeze(0), stream), "(features,) or (steps, features)");
  EXPECT_ERROR(layer.step(context, x, stream, x), "out must have shape (2, 4)");
  EXPECT_EQ(stream.save(context), before);

  EXPECT_ERROR(gru.restore_state(context, before), "a GRU's state is h alone");
  EXPECT_ERROR(layer.restore_state(context, foreign.save(context)), "no key 'c'");
  EXPECT_ERROR(load(Model::recurrent(Cell::kLstm, 3, 5, 1)).restore_state(context, before),
               "h must have shape (1, 5), got (1, 4)");
  EXPECT_ERROR(load(Model::recurrent(Cell::kGru, 3, 4, 1, 0, 2)).new_state(context),
               "bidirectional");
  const StreamState moved = std::move(stream);
  EXPECT_ERROR(layer.step(context, x, stream), "moved from");
}

}  // namespace
}  // namespace samebits::test
