#include "samebits/kernels/reduce.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/reduce.h"
#include "samebits/cpu/strided.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/sum.h"

namespace samebits::cpu {
namespace {

using numerics::block_size;
using numerics::count_blocks;
using numerics::kSumBlock;

constexpr int64_t kElementsPerTask = 32768;
constexpr int64_t kMaxWidth = 1024;  // Of the columns that are reduced together.

// A layout's lines are its runs along the innermost dim. If neighbouring lines lie side by side,
// this many are transposed at a time, so that each cache line is fetched once. Otherwise none.
int64_t lines_to_turn(const Layout& layout) {
  constexpr int64_t kMostElements = int64_t{1} << 19;
  constexpr int64_t kLeast = 8;
  if (layout.rank == 1 || layout.strides[1] != 1 || layout.sizes[1] < kLeast) return 0;
  const int64_t wanted = larger(64, ceil_div(int64_t{2} * kSumBlock, layout.sizes[0]));
  const int64_t lines = smaller(wanted, kMostElements / layout.sizes[0]);
  return lines < kLeast ? 0 : lines;
}

// The elements at `positions`. The buffer has room for all the lines that they touch.
template <class T>
const T* read_turned(Isa isa, const Strided& input, Range positions, T* buffer) {
  const Layout& layout = input.layout;
  const int64_t length = layout.sizes[0];
  const Range lines = {positions.begin / length, ceil_div(positions.end, length)};
  for (int64_t line = lines.begin; line < lines.end;) {
    const int64_t count = smaller(lines.end - line, layout.sizes[1] - line % layout.sizes[1]);
    const T* const from = static_cast<const T*>(input.data) + layout.offset(line * length);
    T* const to = buffer + (line - lines.begin) * length;
    SAMEBITS_FOR_ISA(isa, turn_lines(from, layout.strides[0], length, count, to));
    line += count;
  }
  return buffer + positions.begin % length;
}

template <class T>
void reduce_last_dim(Context& context, const ReduceJob& job) {
  const Layout& layout = job.input.layout;
  const int64_t blocks = count_blocks(job.size);
  const int64_t each = smaller(job.size, kSumBlock);
  const int64_t total = job.outer * job.size;
  const int tasks = count_tasks(static_cast<int>(smaller(context.threads(), job.outer * blocks)),
                                static_cast<double>(total), kElementsPerTask);
  const int64_t lines = lines_to_turn(layout);
  const int64_t at_once = layout.is_contiguous() ? total
                          : lines > 0            ? smaller(lines * layout.sizes[0], total)
                                                 : kSumBlock;
  const int64_t room = round_up(at_once + (lines > 0 ? 2 * layout.sizes[0] : 0), 16);
  Scratch scratch(context, Device::cpu());
  T* const buffers = layout.is_contiguous() ? nullptr : scratch.take<T>(room * tasks);

  parallel(context, tasks, [&](int task) {
    T* const buffer = buffers == nullptr ? nullptr : buffers + task * room;
    const Range results = piece(job.outer * blocks, tasks, task);
    for (int64_t result = results.begin; result < results.end;) {
      const int64_t first = result % blocks * kSumBlock;
      const int size = block_size(job.size, first);
      // As many blocks of this size as follow each other, and fit the buffer.
      const int64_t alike = blocks == 1 ? job.outer : larger((job.size - first) / kSumBlock, 1);
      const int64_t rows = smaller(smaller(alike, at_once / each), results.end - result);
      const int64_t begin = result / blocks * job.size + first;
      const Range positions = {begin, begin + rows * size};
      const T* const input =
          lines > 0 ? read_turned(context.isa(), job.input, positions, buffer)
                    : static_cast<const T*>(read(job.input, sizeof(T), positions, buffer));
      T* const out = static_cast<T*>(job.out) + result;
      SAMEBITS_FOR_ISA(context.isa(), reduce_rows(job.reduction, input, rows, size, out));
      result += rows;
    }
  });
}

template <class T>
void reduce_middle_dim(Context& context, const ReduceJob& job) {
  constexpr int64_t kUnit = 32;
  const int64_t blocks = count_blocks(job.size);
  const int64_t slabs = job.outer * blocks;
  const int wanted = count_tasks(
      context.threads(), static_cast<double>(job.outer * job.size * job.inner), kElementsPerTask);
  // Columns are cut finer only if there are too few slabs to go round.
  const int64_t tiles = smaller(larger(ceil_div(job.inner, kMaxWidth), ceil_div(wanted, slabs)),
                                ceil_div(job.inner, kUnit));
  const auto tasks = static_cast<int>(smaller(wanted, slabs * tiles));
  const int64_t room = numerics::kSumLanes * piece(job.inner, tiles, 0, kUnit).size();
  Scratch scratch(context, Device::cpu());
  T* const lanes = scratch.take<T>(room * tasks);

  parallel(context, tasks, [&](int task) {
    const Range mine = piece(slabs * tiles, tasks, task);
    for (int64_t part = mine.begin; part < mine.end; ++part) {
      const int64_t slab = part / tiles;
      const int64_t first = slab % blocks * kSumBlock;
      const Range columns = piece(job.inner, tiles, part % tiles, kUnit);
      const T* const input = static_cast<const T*>(job.input.data) +
                             (slab / blocks * job.size + first) * job.inner + columns.begin;
      T* const out = static_cast<T*>(job.out) + slab * job.inner + columns.begin;
      SAMEBITS_FOR_ISA(context.isa(),
                       reduce_columns(job.reduction, input, block_size(job.size, first), job.inner,
                                      columns.size(), lanes + task * room, out));
    }
  });
}

}  // namespace

void run(Context& context, const ReduceJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    job.inner == 1 ? reduce_last_dim<T>(context, job) : reduce_middle_dim<T>(context, job);
  });
}

}  // namespace samebits::cpu
