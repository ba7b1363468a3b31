#include "samebits/cpu/halos.h"

#include "samebits/kernels/layout.h"

namespace samebits::cpu {

using Axis = Patches::Axis;

Halos::Halos(const Patches& windows, int64_t most_pixels, int64_t most_positions)
    : windows_(windows) {
  for (; axis_ < Patches::kAxes; ++axis_) {
    const Axis& cut = windows.axes[axis_];
    int64_t others = 1;
    inner_ = 1;
    for (int i = 0; i < Patches::kAxes; ++i) {
      if (i == axis_) continue;
      others = smaller(others * extent(i, positions_along(i)), most_pixels + 1);
      inner_ *= positions_along(i);
    }
    // A tile that is mostly halo would be copied too often.
    const int64_t least = smaller(cut.reach() / 2, (cut.positions - 1) * cut.step);
    const int64_t room = most_pixels / others - cut.reach() - 1;
    if (room < least || inner_ > most_positions) continue;
    cuts_ = ceil_div(cut.positions, smaller(room / cut.step + 1, most_positions / inner_));
    count_ = ceil_div(cut.positions, cuts_);
    tiles_ = windows.positions() / inner_ / cut.positions * cuts_;
    pixels_ = others * extent(axis_, count_);
    return;
  }
}

int64_t Halos::positions_along(int axis) const {
  return axis < axis_ ? 1 : axis == axis_ ? count_ : windows_.axes[axis].positions;
}

int64_t Halos::extent(int axis, int64_t positions) const {
  return (positions - 1) * windows_.axes[axis].step + windows_.axes[axis].reach() + 1;
}

int64_t Halos::tile_of(int64_t position) const {
  const int64_t length = windows_.axes[axis_].positions;
  return position / inner_ / length * cuts_ + position / inner_ % length / count_;
}

Range Halos::positions_of(int64_t tile) const {
  const int64_t length = windows_.axes[axis_].positions;
  const int64_t first = tile / cuts_ * length;
  return {(first + tile % cuts_ * count_) * inner_,
          (first + smaller(length, (tile % cuts_ + 1) * count_)) * inner_};
}

Patches Halos::halo_of(int64_t tile) const {
  Patches halo = windows_;
  int64_t rest = positions_of(tile).begin;
  for (int i = Patches::kAxes - 1; i >= 0; --i) {
    const Axis& each = windows_.axes[i];
    halo.axes[i] = {.size = each.size,
                    .stride = each.stride,
                    .positions = extent(i, positions_along(i)),
                    .start = each.lowest() + rest % each.positions * each.step};
    rest /= each.positions;
  }
  Axis& samples = halo.axes[0];  // Which have no padding.
  samples.positions = smaller(samples.positions, samples.size - samples.start);
  return halo;
}

void Halos::fill_tables(int64_t pitch, int64_t* starts, int64_t* steps) const {
  // Each axis repeats what the later ones have made.
  const auto repeat = [](int64_t* table, int64_t& size, int64_t times, int64_t stride) {
    for (int64_t i = size; i < size * times; ++i) table[i] = table[i - size] + stride;
    size *= times;
  };
  int64_t start_count = 1;
  int64_t step_count = 1;
  starts[0] = steps[0] = 0;
  repeat(steps, step_count, windows_.channels, 1);
  int64_t first_tap = 0;
  for (int i = Patches::kAxes - 1; i >= 0; --i) {
    const Axis& each = windows_.axes[i];
    repeat(starts, start_count, positions_along(i), each.step * pitch);
    repeat(steps, step_count, each.offsets, each.dilation * pitch);
    first_tap += (each.start - each.lowest()) * pitch;
    pitch *= extent(i, positions_along(i));
  }
  for (int64_t i = 0; i < start_count; ++i) starts[i] += first_tap;
}

}  // namespace samebits::cpu
