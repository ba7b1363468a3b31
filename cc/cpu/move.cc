#include "samebits/kernels/move.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/move.h"

namespace samebits::cpu {
namespace {

using Axis = MoveJob::Axis;

constexpr int64_t kBytesPerTask = int64_t{128} << 10;

int64_t source_index(const Axis& axis, int64_t index) {
  return index + axis.start - (index + axis.start < axis.size ? 0 : axis.size);
}

// Calls run(from, to, count) for each stretch of `positions` that is unbroken along axes[0].
template <class Run>
void for_each_run(const char* from, char* to, std::span<const Axis> axes, Range positions,
                  const Run& run) {
  const Axis line = axes[0];
  int64_t index[kMaxRank];
  index[0] = positions.begin % line.size;
  int64_t rest = positions.begin / line.size;
  for (size_t dim = 1; dim < axes.size(); rest /= axes[dim++].size) {
    index[dim] = rest % axes[dim].size;
    from += source_index(axes[dim], index[dim]) * axes[dim].from;
    to += index[dim] * axes[dim].to;
  }
  for (int64_t left = positions.size(); left > 0;) {
    const int64_t source = source_index(line, index[0]);
    const int64_t count = smaller(left, line.size - larger(source, index[0]));
    run(from + source * line.from, to + index[0] * line.to, count);
    left -= count;
    index[0] += count;
    if (index[0] < line.size) continue;
    index[0] = 0;
    for (size_t dim = 1; dim < axes.size(); ++dim) {
      const Axis& axis = axes[dim];
      from += ++index[dim] + axis.start == axis.size ? (1 - axis.size) * axis.from : axis.from;
      to += index[dim] == axis.size ? (1 - axis.size) * axis.to : axis.to;
      if (index[dim] < axis.size) break;
      index[dim] = 0;
    }
  }
}

// The same for all positions, on the context's threads. Each position stands for `elements`, and
// a thread's share starts at a multiple of `unit`.
template <class Run>
void run_in_parallel(const Context& context, const MoveJob& job, std::span<const Axis> axes,
                     int64_t elements, int64_t unit, const Run& run) {
  const int64_t bytes = elements * job.word;
  parallel_items(context, job.count / elements, bytes, kBytesPerTask, unit,
                 [&](Range range) { for_each_run(job.from, job.to, axes, range, run); });
}

// The short innermost axes, taken as one unit so that the loops around them are long.
struct Group {
  static constexpr int kMaxElements = 16;

  explicit Group(const MoveJob& job) {
    for (; axes + 1 < job.rank; ++axes) {
      const Axis& axis = job.axes[axes];
      if (axis.to != elements * job.word || axis.size > kMaxElements / elements) break;
      // Downwards, so that the offsets of the axes before are the last to be overwritten.
      for (int64_t i = axis.size * elements - 1; i >= 0; --i) {
        offsets[i] = offsets[i % elements] + source_index(axis, i / elements) * axis.from;
      }
      elements *= axis.size;
    }
    lowest = *std::min_element(offsets, offsets + elements);
  }

  // How to move a line of groups with vector shuffles. Its `group` is zero if they cannot.
  template <int64_t kWord>
  Shuffle shuffle(const Axis& line) const {
    const int64_t bytes = elements * kWord;
    const int64_t reach = *std::max_element(offsets, offsets + elements) + kWord - lowest;
    if (bytes > Shuffle::kBytes || reach != bytes || line.to != bytes ||
        std::abs(line.from) != bytes) {
      return {};
    }
    Shuffle how = {.group = bytes, .backward = line.from < 0};
    uint8_t* next = how.pattern;
    for (int64_t done = 0; done + bytes <= Shuffle::kBytes; done += bytes) {
      const int64_t first = (how.backward ? Shuffle::kBytes - bytes - done : done) - lowest;
      for (int64_t i = 0; i < elements; ++i) {
        for (int64_t byte = 0; byte < kWord; ++byte) *next++ = first + offsets[i] + byte;
      }
    }
    return how;
  }

  int axes = 0;
  int64_t elements = 1;
  int64_t offsets[kMaxElements] = {};  // Of each element in `from`. In `to` they are adjacent.
  int64_t lowest = 0;
};

template <class Word>
void move_groups(const Group& group, Axis line, const char* from, char* to, int64_t count) {
  if (group.elements == 1) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to + i * line.to, from + i * line.from, sizeof(Word));
    }
    return;
  }
  // An element at a time through a few groups, which stay in the cache meanwhile.
  constexpr int64_t kBatch = 32;
  for (int64_t done = 0; done < count; done += kBatch) {
    const int64_t batch = smaller(kBatch, count - done);
    for (int64_t j = 0; j < group.elements; ++j) {
      const char* const source = from + done * line.from + group.offsets[j];
      char* const target = to + done * line.to + j * sizeof(Word);
#pragma GCC unroll 4
      for (int64_t i = 0; i < batch; ++i) {
        std::memcpy(target + i * line.to, source + i * line.from, sizeof(Word));
      }
    }
  }
}

template <class Word>
void move_lines(const Context& context, const MoveJob& job) {
  const Group group(job);
  const std::span axes(job.axes + group.axes, job.axes + job.rank);
  const Axis line = axes[0];
  const bool plain = group.axes == 0 && line.from == job.word && line.to == job.word;
  const Isa isa = context.isa();
  const Shuffle how = plain || isa == Isa::kScalar ? Shuffle() : group.shuffle<sizeof(Word)>(line);
  // Lines of middling length go many to a call. Longer ones are cut up among the threads.
  const int64_t bytes = line.size * line.to;
  if (axes.size() > 1 && line.start == 0 && kCacheLine <= bytes && bytes <= kBytesPerTask / 4 &&
      (plain || (how.group != 0 && Shuffle::kBytes % how.group == 0))) {
    const auto move = [&](const char* from, char* to, int64_t count) {
      const ByteRows rows = {from + group.lowest, to, axes[1].from, axes[1].to, count, bytes};
      SAMEBITS_FOR_ISA(isa, move_rows(how, rows));
    };
    return run_in_parallel(context, job, axes.subspan(1), group.elements * line.size, 1, move);
  }
  run_in_parallel(
      context, job, axes, group.elements, kCacheLine, [&](const char* from, char* to, int64_t n) {
        if (plain) {
          std::memcpy(to, from, n * sizeof(Word));
          return;
        }
        const int64_t done =
            how.group == 0 ? 0 : SAMEBITS_FOR_ISA(isa, shuffle(how, from + group.lowest, to, n));
        move_groups<Word>(group, line, from + done * line.from, to + done * line.to, n - done);
      });
}

template <class Word>
void move_tiles(const Context& context, MoveJob job, int across) {
  std::swap(job.axes[1], job.axes[across]);
  const Axis rows = job.axes[0];
  Axis& columns = job.axes[1];
  if (columns.from < 0) {  // Written downwards instead.
    job.from += (columns.size - 1) * columns.from;
    job.to += (columns.size - 1) * columns.to;
    columns = {columns.size, -columns.from, -columns.to, 0};
  }
  const std::span axes(job.axes + 1, job.axes + job.rank);
  run_in_parallel(
      context, job, axes, rows.size, kCacheLine, [&](const char* from, char* to, int64_t count) {
        SAMEBITS_FOR_ISA(context.isa(), transpose(reinterpret_cast<const Word*>(from),
                                                  rows.from / job.word, reinterpret_cast<Word*>(to),
                                                  columns.to / job.word, rows.size, count));
      });
}

}  // namespace

void run(Context& context, const MoveJob& job) {
  visit_word(job.word, [&]<class Word>(Word) {
    const int across = job.transposed_axis();
    across != 0 ? move_tiles<Word>(context, job, across) : move_lines<Word>(context, job);
  });
}

}  // namespace samebits::cpu
