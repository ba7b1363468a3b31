// The lanes of a register are groups, which take the place of the channels in a halo.
#include "samebits/cpu/depthwise.h"

#include <algorithm>

#include "samebits/cpu/halos.h"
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

template <class T>
class Depthwise {
 public:
  Depthwise(Context& context, const ConvolutionJob& job, const Patches& input, const Halos& halos)
      : context_(context), isa_(context.isa()), job_(job), halos_(halos), taps_(input.taps()) {}

  void run() {
    const double work = static_cast<double>(halos_.tiles() * halos_.positions()) *
                        static_cast<double>(job_.groups * (taps_ + 4));
    int tasks = count_tasks(context_.threads(), work, kProductGrain);
    const int64_t unit = kAlignment / sizeof(T);
    const int64_t most = larger(kTileBytes / sizeof(T) / halos_.pixels() / unit, 1) * unit;
    // The chains of a weight's gradient run through every tile.
    const int64_t tiles = job_.over_positions ? 1 : halos_.tiles();
    int64_t blocks = ceil_div(job_.groups, most);
    if (tiles < int64_t{4} * tasks) blocks = round_up(blocks, tasks);
    blocks = smaller(blocks, ceil_div(job_.groups, unit));
    tasks = static_cast<int>(smaller(tasks, blocks * tiles));
    pitch_ = round_up(piece(job_.groups, blocks, 0, unit).size(), unit);

    Scratch scratch(context_, Device::cpu());
    starts_ = scratch.take<int64_t>(halos_.positions());
    steps_ = scratch.take<int64_t>(taps_);
    halos_.fill_tables(pitch_, starts_, steps_);
    const int64_t each = (halos_.pixels() + halos_.positions() + 3 * taps_) * pitch_;
    T* const memory = scratch.take<T>(each * tasks);
    parallel(context_, tasks, [&](int task) {
      T* const halo = memory + task * each;
      T* const pixels = halo + halos_.pixels() * pitch_;
      const Buffers buffers = {halo, pixels, pixels + halos_.positions() * pitch_};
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
    const Patches halo = across_groups(halos_.halo_of(tile), groups);
    PatchMatrix<T>(isa_, halo).read({0, halo.positions()}, {0, groups.size()}, {to, pitch_});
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
    const Range positions = halos_.positions_of(tile);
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
    for (int64_t tile = 0; tile < halos_.tiles(); ++tile) {
      read_halo(tile, groups, buffers.halo);
      const Range positions = halos_.positions_of(tile);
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
  const Halos& halos_;
  int64_t taps_;
  int64_t pitch_ = 0;  // Of every buffer's rows.
  int64_t* starts_ = nullptr;
  int64_t* steps_ = nullptr;
};

}  // namespace

bool run_depthwise(Context& context, const ConvolutionJob& job) {
  constexpr int64_t kLeastGroups = 3;
  const Patches& input = job.over_positions ? job.b : job.a;
  const int64_t filters = job.over_positions ? job.rows() : job.columns();
  if (input.channels != 1 || filters != 1 || job.groups < kLeastGroups || job.depth() == 0 ||
      (!job.over_positions && job.depth() > kGroup)) {
    return false;
  }
  Halos halos(input, kTilePixels, kTilePixels);
  // Wide windows take larger tiles of fewer lanes.
  if (halos.tiles() == 0 || 8 * halos.positions() < smaller(halos.pixels(), input.positions())) {
    halos = Halos(input, 16 * kTilePixels, 16 * kTilePixels);
  }
  if (halos.tiles() == 0) return false;
  visit_floating(job.dtype, [&]<class T>(T) { Depthwise<T>(context, job, input, halos).run(); });
  return true;
}

}  // namespace samebits::cpu
