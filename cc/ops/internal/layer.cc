#include "samebits/ops/internal/layer.h"

#include "samebits/kernels/matmul.h"
#include "samebits/ops/internal/map.h"

namespace samebits {
namespace {

using numerics::Cells;

static_assert(Cells::index_of<numerics::Lltm>() == static_cast<int>(Cell::kLltm) &&
              Cells::index_of<numerics::Lstm>() == static_cast<int>(Cell::kLstm) &&
              Cells::index_of<numerics::Gru>() == static_cast<int>(Cell::kGru));

numerics::CellTraits traits_of(Cell cell) {
  numerics::CellTraits traits;
  Cells::visit(static_cast<int>(cell), [&]<class Formula>(Formula) { traits = Formula::kTraits; });
  return traits;
}

Matrix<const void> matrix(const TensorView& view) {
  return {view.data, view.stride(0), view.stride(1)};
}

// out = a b, where the rows of `out` are contiguous.
void multiply(Call& call, Matrix<const void> a, Matrix<const void> b, int64_t k,
              const TensorView& out) {
  if (out.numel() == 0) return;
  call.run(
      MatmulJob{call.dtype(), out.size(0), out.size(1), k, a, b, nullptr, out.data, out.stride(0)});
}

// The part of a contiguous tensor that belongs to one of `count` directions.
void* slab(const TensorView& view, int index, int count) {
  return static_cast<char*>(view.data) + view.numel() / count * index * size_of(view.dtype);
}

}  // namespace

Layer::Layer(Call& call, const TensorView& weights, const TensorView& bias)
    : stacks_states_(false) {
  const TensorView w = call.floating("weights", weights);
  SAMEBITS_CHECK(w.rank() == 2 && w.size(0) % 3 == 0 && w.size(1) >= w.size(0) / 3, call.name(),
                 ": weights must have shape (3 * state_size, state_size + input_features), got ",
                 w.shape);
  const int64_t units = w.size(0) / 3;
  const TensorView b =
      call.floating("bias", bias, bias.rank() == 2 ? Dims{1, 3 * units} : Dims{3 * units});
  add_direction(call, Cell::kLltm,
                {w.narrow(1, units, w.size(1) - units), w.narrow(1, 0, units), b});
}

Layer::Layer(Call& call, Cell cell, std::span<const RnnWeights> directions) {
  SAMEBITS_CHECK(cell == Cell::kLstm || cell == Cell::kGru, call.name(),
                 ": the cell must be the LSTM or the GRU");
  SAMEBITS_CHECK(directions.size() == 1 || directions.size() == 2, call.name(),
                 ": a layer has one or two directions, got ", directions.size());
  const RnnWeights& first = directions[0];
  const int gates = traits_of(cell).gates;
  const Dims& shape = first.weight_ih.shape;
  SAMEBITS_CHECK(shape.size() == 2 && shape[0] > 0 && shape[0] % gates == 0, call.name(),
                 ": weight_ih must have shape (", gates, " * hidden_size, input_size), got ",
                 shape);
  const int64_t units = shape[0] / gates;
  int64_t width = units;
  if (first.weight_hr) {
    SAMEBITS_CHECK(cell == Cell::kLstm, call.name(), ": only an LSTM takes weight_hr");
    call.check_rank("weight_hr", *first.weight_hr, 2, "(proj_size, hidden_size)");
    width = first.weight_hr->size(0);
    SAMEBITS_CHECK(0 < width && width <= units, call.name(), ": weight_hr must have from 1 to ",
                   units, " rows, got ", width);
  }

  for (const RnnWeights& given : directions) {
    SAMEBITS_CHECK(given.weight_hr.has_value() == first.weight_hr.has_value(), call.name(),
                   ": both directions must have weight_hr, or neither");
    const auto optional = [&](const char* name, const OptionalView& view, const Dims& expected) {
      return view ? OptionalView(call.floating(name, *view, expected)) : std::nullopt;
    };
    add_direction(call, cell,
                  {call.floating("weight_ih", given.weight_ih, shape),
                   call.floating("weight_hh", given.weight_hh, {shape[0], width}),
                   optional("bias_ih", given.bias_ih, {shape[0]}),
                   optional("bias_hh", given.bias_hh, {shape[0]}),
                   optional("weight_hr", given.weight_hr, {width, units})});
  }
}

void Layer::add_direction(Call& call, Cell cell, const RnnWeights& weights) {
  Recurrence& layer = directions_[count_++];
  layer.cell = static_cast<int>(cell);
  layer.traits = traits_of(cell);
  layer.dtype = call.dtype();
  layer.features = weights.weight_ih.size(1);
  layer.units = weights.weight_ih.size(0) / layer.traits.gates;
  layer.width = weights.weight_hh.size(1);
  layer.input_weights = matrix(weights.weight_ih);
  layer.state_weights = matrix(weights.weight_hh);
  if (weights.weight_hr) layer.projection = matrix(*weights.weight_hr);
  if (weights.bias_ih) layer.input_bias = call.contiguous(*weights.bias_ih).data;
  if (weights.bias_hh) layer.state_bias = call.contiguous(*weights.bias_hh).data;
}

void Layer::check_input(const Call& call, const TensorView& input) const {
  SAMEBITS_CHECK(input.size(-1) == features(), call.name(), ": input must have ", features(),
                 " features to match the weights, got shape ", input.shape);
}

Tensor Layer::first_state(Call& call, const Batch& batch, const char* name,
                          const OptionalView& given, int64_t size) const {
  SAMEBITS_CHECK(count_ == 1 || !batch.is_single_step(), call.name(),
                 ": a single step has one direction");
  Tensor state =
      call.empty(stacks_states_ && !batch.is_single_step() ? Dims{count_, batch.size(), size}
                                                           : Dims{batch.size(), size});
  if (given) {
    call.copy(call.floating(name, *given, state.shape), state);
  } else {
    call.zero(state);
  }
  return state;
}

// Sized for the padding too, so that it follows from the arguments' shapes alone.
Dims Layer::saved_shape(const Batch& batch) const {
  return {count_, batch.capacity(), directions_[0].saved_width()};
}

RecurrentPass Layer::pass(const Batch& batch, int index, bool forward) const {
  return {directions_[index], batch.schedule(), batch.host_schedule(), (index == 1) == forward};
}

Sequence Layer::columns(const Batch& batch, const OptionalView& view, int index) const {
  return view ? batch.sequence(view->narrow(-1, index * width(), width())) : Sequence();
}

void Layer::advance(Call& call, const Batch& batch, const TensorView& input, const TensorView& h,
                    const TensorView& c, const OptionalView& output,
                    const OptionalView& saved) const {
  if (batch.rows() == 0 || units() == 0) return;
  if (!has_c()) call.copy(h, c);
  for (int index = 0; index < count_; ++index) {
    call.run(RecurrentForwardJob{pass(batch, index, /*forward=*/true), batch.sequence(input),
                                 columns(batch, output, index), slab(h, index, count_),
                                 slab(c, index, count_),
                                 saved ? slab(*saved, index, count_) : nullptr, packed_[index]});
  }
}

RecurrentResult Layer::forward(Call& call, const TensorView& input, const State& state,
                               std::array<const char*, 2> names, const SequenceLayout& layout,
                               bool for_backward) const {
  const Batch batch(call, input, layout);
  check_input(call, input);
  SAMEBITS_CHECK(has_c() || !state.c, call.name(), ": a GRU's state is h alone");
  RecurrentResult result;
  result.h = first_state(call, batch, names[0], state.h, width());
  if (has_c()) result.c = first_state(call, batch, names[1], state.c, units());
  OptionalView output;
  OptionalView saved;
  if (!batch.is_single_step()) {
    output = result.output = call.empty(batch.shape(count_ * width()));
    batch.clear_padding(call, result.output);
  }
  if (for_backward) {
    saved = result.saved = call.empty(saved_shape(batch));
    for (int index = 0; index < count_ && batch.rows() < batch.capacity(); ++index) {
      call.zero(saved->select(0, index).narrow(0, batch.rows(), batch.capacity() - batch.rows()));
    }
  }
  advance(call, batch, input, result.h, has_c() ? result.c : call.scratch(result.h.shape), output,
          saved);
  for (Tensor* each : {&result.output, &result.h, &result.c})
    *each = call.rounded(std::move(*each));
  return result;
}

std::array<Tensor, 3> Layer::backward(Call& call, const ResultGradients& grad,
                                      const TensorView& saved, const TensorView& input,
                                      const SequenceLayout& layout, bool for_input,
                                      std::span<const WeightDestinations> destinations) const {
  const Batch batch(call, input, layout);
  check_input(call, input);
  SAMEBITS_CHECK(saved.shape == saved_shape(batch), call.name(), ": saved must have shape ",
                 saved_shape(batch), ", got ", saved.shape,
                 "; the forward pass must run with gradients enabled");
  const TensorView kept = call.contiguous(call.wide("saved", saved, saved.shape));
  OptionalView d_output;
  if (grad.output)
    d_output = call.floating("grad_output", *grad.output, batch.shape(count_ * width()));
  Tensor d_h = first_state(call, batch, "grad_h", grad.state.h, width());
  Tensor d_c = first_state(call, batch, "grad_c", has_c() ? grad.state.c : std::nullopt, units());

  const Recurrence& first = directions_[0];
  const int64_t rows = batch.rows();
  const bool split = first.traits.split_gradient;
  const TensorView d_z = call.scratch({rows, first.gate_width()});
  const TensorView d_last_zx = call.scratch({split ? rows : 0, units()});
  const TensorView d_projected = call.scratch({first.projects() ? rows : 0, width()});

  // The input's gradient is the sum of the directions', and is built in place if its rows are.
  Tensor d_input;
  std::array<TensorView, 2> d_rows;
  if (for_input) {
    d_input = call.empty(input.shape);
    batch.clear_padding(call, d_input);
    const bool in_place = batch.sequence(d_input).is_in_row_order(batch.host_schedule());
    for (int index = 0; index < count_; ++index) {
      d_rows[index] = in_place && index == 0 ? TensorView(d_input.data, call.dtype(),
                                                          {rows, features()}, call.device())
                                             : call.scratch({rows, features()});
    }
  }
  TensorView x;
  Matrix<const void> ones;
  if (!destinations.empty()) {
    x = batch.gather(call, input);
    const TensorView one = call.scratch({});
    map_into<numerics::Add>(call, one, 0.0, 1.0);
    ones = {one.data, 0, 0};
  }

  for (int index = 0; index < count_; ++index) {
    const TensorView mine = kept.select(0, index);
    if (rows > 0 && units() > 0) {
      call.run(RecurrentBackwardJob{pass(batch, index, /*forward=*/false),
                                    columns(batch, d_output, index), mine.data,
                                    slab(d_h, index, count_), slab(d_c, index, count_), d_z.data,
                                    split ? d_last_zx.data : nullptr, d_projected.data});
    }
    // Each gradient is one dot product over the rows.
    const auto& [weight_ih, weight_hh, bias_ih, bias_hh, weight_hr] =
        destinations.empty() ? WeightDestinations() : destinations[index];
    const auto over_rows = [&](const OptionalView& to, const TensorView& d, const TensorView& by) {
      if (to) multiply(call, matrix(d).transposed(), matrix(by), rows, *to);
    };
    const auto add_rows = [&](const OptionalView& to) {
      if (to) multiply(call, ones, matrix(d_z), rows, to->reshape({1, first.gate_width()}));
    };
    over_rows(weight_hh, d_z, mine.narrow(1, first.saved_h_column(), width()));
    add_rows(bias_hh);
    if (weight_hr) {
      over_rows(weight_hr, d_projected, mine.narrow(1, first.saved_unprojected_column(), units()));
    }

    // So far d_z has been the gradient of the state's product. From here it is the input's.
    if (split) call.copy(d_last_zx, d_z.narrow(1, first.gate_width() - units(), units()));
    over_rows(weight_ih, d_z, x);
    if (bias_ih && bias_hh && !split) {
      call.copy(*bias_hh, *bias_ih);
    } else {
      add_rows(bias_ih);
    }
    if (for_input) {
      multiply(call, matrix(d_z), directions_[index].input_weights, first.gate_width(),
               d_rows[index]);
    }
  }

  if (for_input && count_ == 2) map_into<numerics::Add>(call, d_rows[0], d_rows[0], d_rows[1]);
  if (for_input && d_rows[0].data != d_input.data) batch.scatter(call, d_rows[0], d_input);
  if (has_c()) return {call.rounded(d_input), call.rounded(d_h), call.rounded(d_c)};
  map_into<numerics::Add>(call, d_h, d_h, d_c);  // The GRU's h takes both paths through a step.
  return {call.rounded(d_input), call.rounded(d_h), Tensor()};
}

}  // namespace samebits
