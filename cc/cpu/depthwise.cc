// The lanes of a register are groups. A tile of the input is first copied with its padding, and
// with the groups innermost, so that every tap of every position is one load at a known distance.
#include "samebits/cpu/depthwise.h"

#include <algorithm>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/partition.h"
#include "samebits/cpu/patches.h"
#include "samebits/cpu/simd/patches.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu {
namespace {

using Axis = Patches::Axis;
using numerics::kGroup;
using numerics::kLeaf;

constexpr int64_t kTileBytes = int64_t{256} << 10;  // Which stay in the L2 cache.
constexpr int64_t kLeastBytesOfLanes = 256;
constexpr int64_t kTilePixels = kTileBytes / kLeastBytesOfLanes;

// The groups take the place of the channels. The taps of a weight become its positions.
Patches across_groups(Patches patches, Range groups) {
  patches.data = static_cast<char*>(patches.data) +
                 groups.begin * patches.group_stride * size_of(patches.dtype);
  patches.channels = groups.size();
  patches.channel_stride = patches.group_stride;
  for (Axis& axis : patches.axes) {
    if (axis.offsets == 1) continue;
    axis = {.size = axis.offsets, .stride = axis.stride * axis.dilation, .positions = axis.offsets};
  }
  return patches;
}

// Tiles are runs of positions in row-major order: `count` along one axis, and all of the later
// ones.
struct Tiling {
  explicit Tiling(const Patches& windows) : input(windows) {
    int64_t least = 1;  // The pixels of the axes so far, at one position each.
    for (axis = 1;; ++axis) {
      const Axis& cut = input.axes[axis];
      int64_t others = least;
      for (int i = axis + 1; i < Patches::kAxes; ++i) {
        others = smaller(others * extent(i, input.axes[i].positions), kTilePixels + 1);
      }
      const int64_t room = kTilePixels / others - cut.reach() - 1;
      // A tile that is mostly halo would be copied too often.
      const int64_t wanted = axis + 1 < Patches::kAxes ? 0 : cut.reach() / 2;
      count = room < wanted ? 0 : smaller(room / cut.step + 1, cut.positions);
      if (count > 0 || axis + 1 == Patches::kAxes) break;
      least = smaller(least * extent(axis, 1), kTilePixels + 1);
    }
    if (count == 0) return;
    cuts = ceil_div(input.axes[axis].positions, count);
    count = ceil_div(input.axes[axis].positions, cuts);
    for (int i = 0; i < Patches::kAxes; ++i) {
      if (i != axis) (i < axis ? tiles : inner) *= input.axes[i].positions;
      pixels *= extent(i, positions(i));
    }
    tiles *= cuts;
  }

  int64_t extent(int i, int64_t positions) const {
    return (positions - 1) * input.axes[i].step + input.axes[i].reach() + 1;
  }
  int64_t positions(int i) const {
    return i < axis ? 1 : i == axis ? count : input.axes[i].positions;
  }

  Range positions_of(int64_t tile) const {
    const int64_t length = input.axes[axis].positions;
    const int64_t first = tile / cuts * length;
    return {(first + tile % cuts * count) * inner,
            (first + smaller(length, (tile % cuts + 1) * count)) * inner};
  }

  // What a tile reads, with a position for each pixel.
  Patches halo_of(int64_t tile, Range groups) const {
    Patches halo = across_groups(input, groups);
    int64_t rest = positions_of(tile).begin;
    for (int i = Patches::kAxes - 1; i >= 0; --i) {
      const Axis& each = input.axes[i];
      halo.axes[i] = {.size = each.size,
                      .stride = each.stride,
                      .positions = extent(i, positions(i)),
                      .start = each.lowest() + rest % each.positions * each.step};
      rest /= each.positions;
    }
    return halo;
  }

  // Where each position's window starts in a tile, and where each tap lies from there.
  void fill_tables(int64_t pitch, int64_t* starts, int64_t* steps) const {
    Layout of_positions;
    Layout of_taps;
    int64_t first_tap = 0;
    for (int i = Patches::kAxes - 1; i > 0; --i) {
      const Axis& each = input.axes[i];
      of_positions.add_outer(positions(i), each.step * pitch);
      of_taps.add_outer(each.offsets, each.dilation * pitch);
      first_tap += (each.start - each.lowest()) * pitch;
      pitch *= extent(i, positions(i));
    }
    for (int64_t i = 0; i < count * inner; ++i) starts[i] = of_positions.offset(i);
    for (int64_t i = 0; i < input.taps(); ++i) steps[i] = first_tap + of_taps.offset(i);
  }

  const Patches& input;
  int axis = 0;
  int64_t count = 0;  // Zero if no tile fits.
  int64_t cuts = 1;
  int64_t inner = 1;
  int64_t tiles = 1;
  int64_t pixels = 1;
};

template <class T>
class Depthwise {
 public:
  Depthwise(Context& context, const ConvolutionJob& job, const Tiling& tiling)
      : context_(context),
        isa_(context.isa()),
        job_(job),
        tiling_(tiling),
        taps_(tiling.input.taps()) {}

  void run() {
    const double work = static_cast<double>(tiling_.input.positions()) *
                        static_cast<double>(job_.groups * (taps_ + 4));
    int tasks = count_tasks(context_.threads(), work, kProductGrain);
    const int64_t unit = kAlignment / sizeof(T);
    const int64_t most = kTileBytes / sizeof(T) / tiling_.pixels / unit * unit;
    // The chains of a weight's gradient run through every tile.
    const int64_t tiles = job_.over_positions ? 1 : tiling_.tiles;
    int64_t blocks = ceil_div(job_.groups, most);
    if (tiles < int64_t{4} * tasks) blocks = round_up(blocks, tasks);
    blocks = smaller(blocks, ceil_div(job_.groups, unit));
    tasks = static_cast<int>(smaller(tasks, blocks * tiles));
    pitch_ = round_up(piece(job_.groups, blocks, 0, unit).size(), unit);

    Scratch scratch(context_, Device::cpu());
    starts_ = scratch.take<int64_t>(tiling_.count * tiling_.inner);
    steps_ = scratch.take<int64_t>(taps_);
    tiling_.fill_tables(pitch_, starts_, steps_);
    const int64_t each = (tiling_.pixels + tiling_.count * tiling_.inner + 3 * taps_) * pitch_;
    T* const memory = scratch.take<T>(each * tasks);
    parallel(context_, tasks, [&](int task) {
      T* const halo = memory + task * each;
      T* const pixels = halo + tiling_.pixels * pitch_;
      const Buffers buffers = {halo, pixels, pixels + tiling_.count * tiling_.inner * pitch_};
      const Range mine = piece(blocks * tiles, tasks, task);
      for (int64_t part = mine.begin; part < mine.end; ++part) {
        const Range groups = piece(job_.groups, blocks, part % blocks, unit);
        job_.over_positions ? add_positions(groups, buffers)
                            : add_taps(part / blocks, groups, buffers);
      }
    });
  }

 private:
  struct Buffers {
    T* halo;
    T* pixels;  // A row for each position of a tile.
    T* taps;    // Three rows for each tap.
  };

  void read_halo(int64_t tile, Range groups, T* to) const {
    PatchMatrix<T>(isa_, tiling_.halo_of(tile, groups))
        .read({0, tiling_.pixels}, {0, groups.size()}, {to, pitch_});
  }

  // With contiguous rows, in `buffer` if need be.
  Matrix<const T> rows_of(const Patches& patches, Range rows, Range groups, T* buffer) const {
    const PatchMatrix<T> matrix(isa_, across_groups(patches, groups));
    const std::optional<Matrix<T>> own = matrix.in_place(rows, {0, groups.size()});
    if (own && own->column_stride == 1) return own->template as<const T>();
    matrix.read(rows, {0, groups.size()}, {buffer, pitch_});
    return {buffer, pitch_};
  }

  void add_taps(int64_t tile, Range groups, const Buffers& buffers) const {
    read_halo(tile, groups, buffers.halo);
    const Range positions = tiling_.positions_of(tile);
    const PatchMatrix<T> result(isa_, across_groups(job_.result, groups));
    const std::optional<Matrix<T>> own = result.in_place(positions, {0, groups.size()});
    const bool is_direct = own && own->column_stride == 1;
    const LaneDots<T> dots = {
        .count = positions.size(),
        .depth = taps_,
        .width = groups.size(),
        .values = buffers.halo,
        .starts = starts_,
        .steps = steps_,
        .factors = rows_of(job_.b, {0, taps_}, groups, buffers.taps),
        .sums = is_direct ? *own : Matrix<T>{buffers.pixels, pitch_},
        .resume = false,
        .finish = true,
        .bias = job_.bias != nullptr ? static_cast<const T*>(job_.bias) + groups.begin : nullptr};
    SAMEBITS_FOR_ISA(isa_, multiply(dots));
    if (!is_direct) result.write(positions, {0, groups.size()}, dots.sums);
  }

  void add_positions(Range groups, const Buffers& buffers) const {
    const int64_t size = taps_ * pitch_;
    T* const leaf = buffers.taps;
    T* const group = leaf + size;
    T* const total = group + size;
    std::fill_n(leaf, 3 * size, T(0));
    const auto carry = [size](T* from, T* to) {
      for (int64_t i = 0; i < size; ++i) to[i] = to[i] + std::exchange(from[i], T(0));
    };
    for (int64_t tile = 0; tile < tiling_.tiles; ++tile) {
      read_halo(tile, groups, buffers.halo);
      const Range positions = tiling_.positions_of(tile);
      const Matrix<const T> grad = rows_of(job_.a, positions, groups, buffers.pixels);
      for (int64_t at = positions.begin; at < positions.end;) {
        const int64_t end = smaller(positions.end, at - at % kLeaf + kLeaf);
        const LaneDots<T> dots = {.count = taps_,
                                  .depth = end - at,
                                  .width = groups.size(),
                                  .values = buffers.halo,
                                  .starts = steps_,
                                  .steps = starts_ + (at - positions.begin),
                                  .factors = grad.from(at - positions.begin, 0),
                                  .sums = {leaf, pitch_},
                                  .resume = true,
                                  .finish = false,
                                  .bias = nullptr};
        SAMEBITS_FOR_ISA(isa_, multiply(dots));
        at = end;
        if (at % kLeaf == 0) carry(leaf, group);
        if (at % kGroup == 0) carry(group, total);
      }
    }
    carry(leaf, group);
    carry(group, total);
    std::transform(total, total + size, total, [](T sum) { return numerics::canonical(sum); });
    PatchMatrix<T>(isa_, across_groups(job_.result, groups))
        .write({0, taps_}, {0, groups.size()}, {total, pitch_});
  }

  Context& context_;
  Isa isa_;
  const ConvolutionJob& job_;
  const Tiling& tiling_;
  int64_t taps_;
  int64_t pitch_ = 0;  // Of every buffer's rows.
  int64_t* starts_ = nullptr;
  int64_t* steps_ = nullptr;
};

}  // namespace

bool run_depthwise(Context& context, const ConvolutionJob& job) {
  constexpr int64_t kLeastGroups = 4;
  const Patches& input = job.over_positions ? job.b : job.a;
  const int64_t filters = job.over_positions ? job.rows() : job.columns();
  if (input.channels != 1 || filters != 1 || job.groups < kLeastGroups || job.depth() == 0 ||
      (!job.over_positions && job.depth() > kLeaf)) {
    return false;
  }
  const Tiling tiling(input);
  if (tiling.count == 0) return false;
  visit_floating(job.dtype, [&]<class T>(T) { Depthwise<T>(context, job, tiling).run(); });
  return true;
}

}  // namespace samebits::cpu
