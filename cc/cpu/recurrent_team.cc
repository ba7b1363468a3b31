#include "samebits/cpu/recurrent_team.h"

namespace samebits::cpu {
namespace {

// A thread with more sequences takes them through time a band at a time, so that a step's
// activations stay in its cache.
constexpr int64_t kBand = 96;

// Cuts ragged sequences into `parts` runs with about as many rows each.
void balance(Scratch& scratch, const Schedule& schedule, int parts, int64_t* firsts) {
  auto* const lengths = scratch.take<int64_t>(schedule.batch);
  std::fill_n(lengths, schedule.batch, 0);
  for (int64_t row = 0; row < schedule.rows; ++row) ++lengths[schedule.row_sequences[row]];
  int64_t sequence = 0;
  int64_t rows = 0;
  for (int part = 1; part < parts; ++part) {
    const int64_t goal = piece(schedule.rows, parts, part).begin;
    while (sequence < schedule.batch && rows + lengths[sequence] / 2 < goal) {
      rows += lengths[sequence++];
    }
    firsts[part] = sequence;
  }
}

}  // namespace

Team::Team(Context& context, Scratch& scratch, const RecurrentPass& pass, int64_t other_weights,
           int64_t unit, int64_t panel)
    : context_(context), layer_(pass.layer), unit_(unit), panel_(panel) {
  const Schedule& schedule = pass.schedule;
  const int64_t step_weights =
      (layer_.gate_width() + (layer_.projects() ? layer_.units : 0)) * layer_.width;
  grid_ = partition_recurrence(
      context.threads(),
      {schedule.steps, schedule.batch, ceil_div(layer_.units, unit), step_weights, other_weights});
  first_sequences_ = scratch.take<int64_t>(grid_.rows + 1);
  for (int row = 0; row <= grid_.rows; ++row) {
    first_sequences_[row] = piece(schedule.batch, grid_.rows, row).begin;
  }
  if (schedule.is_ragged() && grid_.rows > 1 && !in_lockstep()) {
    balance(scratch, schedule, grid_.rows, first_sequences_);
  }
  for (int row = 0; row < grid_.rows; ++row) {
    most_sequences_ = larger(most_sequences_, first_sequences_[row + 1] - first_sequences_[row]);
  }
  // Parts in lockstep keep buffers from one phase to the next, so each is a single band.
  if (!in_lockstep()) most_sequences_ = smaller(most_sequences_, kBand);
}

Part Team::cut(int index, Range sequences, int pieces, int which) const {
  const Range units = piece(layer_.units, pieces, which, unit_);
  return {index, sequences, units,
          layer_.projects() ? piece(layer_.width, pieces, which, panel_) : units};
}

Part Team::part(int index) const {
  const int row = index / grid_.columns;
  return cut(index, {first_sequences_[row], first_sequences_[row + 1]}, grid_.columns,
             index % grid_.columns);
}

}  // namespace samebits::cpu
