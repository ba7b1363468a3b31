#include "samebits/serve/recurrent.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "samebits/ops/memory.h"
#include "samebits/serve/safetensors.h"
#include "samebits/serve/stack.h"

namespace samebits {
namespace {

using internal::Stack;

// New memory with the given state, or with zeros.
Tensor first_state(Call& call, const char* name, const OptionalView& given, const Dims& shape) {
  Tensor state = call.empty(shape);
  if (given) {
    call.copy(call.floating(name, *given, shape), state);
  } else {
    call.zero(state);
  }
  return state;
}

void check_state(const Call& call, const Stack& stack, const State& state) {
  SAMEBITS_CHECK(stack.first().has_c() || !state.c, call.name(), ": a GRU's state is h alone");
}

void check_streamable(const Call& call, const Stack& stack) {
  SAMEBITS_CHECK(stack.first().directions() == 1, call.name(),
                 ": a bidirectional layer needs whole sequences, so it has no streams or steps");
}

void check_distinct(Call& call, std::span<StreamState* const> streams) {
  const std::span addresses(call.host_integers(std::ssize(streams)), streams.size());
  std::ranges::transform(streams, addresses.begin(),
                         [](StreamState* stream) { return reinterpret_cast<intptr_t>(stream); });
  std::ranges::sort(addresses);
  SAMEBITS_CHECK(std::ranges::adjacent_find(addresses) == addresses.end(), call.name(),
                 ": a stream can be in a batch only once");
}

enum class Way { kToBatch, kToStream };

// Copies between a stream's `own` state and its place b in the (layers, B, size) state of a batch.
void exchange(Call& call, const TensorView& own, const TensorView& batch, int64_t b, Way way) {
  const bool in = way == Way::kToBatch;
  if (batch.device.is_cuda()) {
    const TensorView place = batch.select(1, b);
    const TensorView mine = own.reshape(place.shape);
    return call.copy(in ? mine : place, in ? place : mine);
  }
  // Setting up a strided copy takes longer than copying a state.
  const int64_t bytes = batch.size(2) * size_of(batch.dtype);
  for (int64_t layer = 0; layer < batch.size(0); ++layer) {
    char* const mine = static_cast<char*>(own.data) + layer * bytes;
    char* const place = static_cast<char*>(batch.data) + (layer * batch.size(1) + b) * bytes;
    std::memcpy(in ? place : mine, in ? mine : place, bytes);
  }
}

}  // namespace

State StreamState::view() const {
  SAMEBITS_CHECK(h_.owner() != nullptr, "StreamState: the stream has been moved from");
  return {h_, c_.defined() ? OptionalView(c_) : std::nullopt};
}

std::string StreamState::save(Context& context) const {
  const bool has_c = view().c.has_value();
  std::vector<std::pair<const char*, Tensor>> tensors;
  tensors.emplace_back("h", copy_to(context, h_, Device::cpu()));
  if (has_c) tensors.emplace_back("c", copy_to(context, c_, Device::cpu()));
  return safetensors::write(tensors);
}

Recurrent::Recurrent(Context& context, const StateDict& weights, std::string_view prefix,
                     Device device) {
  Weights mine(context, "Recurrent", weights, prefix, device);
  stack_ = std::make_shared<Stack>(mine);
}

Cell Recurrent::cell() const { return stack_->cell(); }
int Recurrent::layers() const { return stack_->layers(); }
int Recurrent::directions() const { return stack_->first().directions(); }
int64_t Recurrent::input_size() const { return stack_->first().features(); }
int64_t Recurrent::hidden_size() const { return stack_->first().units(); }
int64_t Recurrent::output_size() const { return stack_->output_size(); }
DType Recurrent::dtype() const { return stack_->any_weight().dtype; }
Device Recurrent::device() const { return stack_->any_weight().device; }

RecurrentResult Recurrent::operator()(Context& context, const TensorView& input, const State& state,
                                      const SequenceLayout& layout) const {
  const Stack& stack = *stack_;
  Call call(context, internal::name_of(cell()));
  stack.begin(call);
  const TensorView x = call.floating("input", input);
  const Batch batch(call, x, layout);
  check_state(call, stack, state);
  const bool single = batch.is_single_step();
  SAMEBITS_CHECK(!single || layers() * directions() == 1, call.name(),
                 ": input must have shape (steps, batch, features), got ", x.shape);
  const auto shape = [&](int64_t size) {
    return single ? Dims{batch.size(), size} : stack.state_shape(batch.size(), size);
  };

  RecurrentResult result;
  result.h = first_state(call, "h", state.h, shape(stack.first().width()));
  if (stack.first().has_c()) result.c = first_state(call, "c", state.c, shape(hidden_size()));
  OptionalView output;
  if (!single) output = result.output = call.empty(batch.shape(output_size()));
  stack.advance(call, batch, x, result.h, result.c, output);
  return result;
}

StreamState Recurrent::new_state(Context& context, const State& from) const {
  const Stack& stack = *stack_;
  Call call(context, "new_state");
  stack.begin(call);
  check_streamable(call, stack);
  check_state(call, stack, from);
  StreamState stream;
  stream.h_ = first_state(call, "h", from.h, stack.state_shape({}, output_size()));
  if (stack.first().has_c()) {
    stream.c_ = first_state(call, "c", from.c, stack.state_shape({}, hidden_size()));
  }
  return stream;
}

StreamState Recurrent::restore_state(Context& context, std::string_view saved) const {
  const StateDict dict = StateDict::parse(saved);
  const Tensor h = dict.read(context, "h", device());
  if (!stack_->first().has_c() && !dict.contains("c")) return new_state(context, {h});
  return new_state(context, {h, dict.read(context, "c", device())});
}

Tensor Recurrent::step(Context& context, const TensorView& input, StreamState& stream,
                       const OptionalView& out) const {
  StreamState* const only = &stream;
  return feed(context, input, {&only, 1}, /*batched=*/false, out, {});
}

Tensor Recurrent::step(Context& context, const TensorView& input,
                       std::span<StreamState* const> streams, const OptionalView& out,
                       const OptionalView& lengths) const {
  return feed(context, input, streams, /*batched=*/true, out, lengths);
}

// Works on a copy of the states, and writes them back once nothing can fail.
Tensor Recurrent::feed(Context& context, const TensorView& input,
                       std::span<StreamState* const> streams, bool batched, const OptionalView& out,
                       const OptionalView& lengths) const {
  const Stack& stack = *stack_;
  Call call(context, "step", out);
  stack.begin(call);
  check_streamable(call, stack);
  const int64_t count = std::ssize(streams);
  const TensorView given = call.floating("input", input);
  const int rank = given.rank() + (batched ? 0 : 1);
  SAMEBITS_CHECK(rank == 2 || rank == 3, "step: input must have shape ",
                 batched ? "(streams, features) or (steps, streams, features)"
                         : "(features,) or (steps, features)",
                 ", got ", given.shape);
  SAMEBITS_CHECK(!batched || given.size(-2) == count,
                 "step: input must have a row for each of the ", count, " streams, got shape ",
                 given.shape);
  stack.first().check_input(call, given);
  const TensorView x = batched ? given : given.unsqueeze(-2);
  const Batch batch(call, x, {.lengths = lengths});
  if (count > 1) check_distinct(call, streams);

  const bool has_c = stack.first().has_c();
  const TensorView h = call.scratch({layers(), count, output_size()});
  const TensorView c = has_c ? call.scratch({layers(), count, hidden_size()}) : h;
  const Dims h_shape = stack.state_shape({}, output_size());
  const Dims c_shape = has_c ? stack.state_shape({}, hidden_size()) : Dims();
  for (int64_t b = 0; b < count; ++b) {
    const StreamState* const stream = streams[b];
    SAMEBITS_CHECK(stream != nullptr && stream->h_.owner() != nullptr, "step: stream ", b,
                   " is null, or has been moved from");
    SAMEBITS_CHECK(stream->h_.shape == h_shape && stream->c_.shape == c_shape &&
                       stream->h_.dtype == h.dtype && stream->h_.device == h.device,
                   "step: stream ", b,
                   " was made by a layer of another cell, size, dtype or device");
    exchange(call, stream->h_, h, b, Way::kToBatch);
    if (has_c) exchange(call, stream->c_, c, b, Way::kToBatch);
  }

  Dims shape = given.shape;
  shape[-1] = output_size();
  Tensor result = call.result(shape);
  stack.advance(call, batch, x, h, c, batched ? result : result.unsqueeze(-2));
  result = call.finish(std::move(result));
  for (int64_t b = 0; b < count; ++b) {
    exchange(call, streams[b]->h_, h, b, Way::kToStream);
    if (has_c) exchange(call, streams[b]->c_, c, b, Way::kToStream);
  }
  return result;
}

}  // namespace samebits
