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
constexpr int64_t kMaxWidth = 1024;  // Of the columns that are summed together.

template <class T>
void reduce_last_dim(Context& context, const ReduceJob& job) {
  const int64_t blocks = count_blocks(job.size);
  const int64_t each = smaller(job.size, kSumBlock);
  parallel_items(context, job.outer * blocks, each, kElementsPerTask, 1, [&](Range results) {
    alignas(kAlignment) T buffer[kSumBlock];
    for (int64_t result = results.begin; result < results.end;) {
      const int64_t first = result % blocks * kSumBlock;
      const int size = block_size(job.size, first);
      // As many blocks of this size as lie side by side, or as fit the buffer.
      const int64_t alike = blocks == 1 ? job.outer : larger((job.size - first) / kSumBlock, 1);
      const int64_t rows = smaller(job.input.layout.is_contiguous() ? alike : kSumBlock / each,
                                   results.end - result);
      const int64_t begin = result / blocks * job.size + first;
      const auto* input =
          static_cast<const T*>(read(job.input, sizeof(T), {begin, begin + rows * size}, buffer));
      T* const out = static_cast<T*>(job.out) + result;
      SAMEBITS_FOR_ISA(context.isa(), reduce_rows(job.reduction, input, rows, size, out));
      result += rows;
    }
  });
}

template <class T>
void sum_middle_dim(Context& context, const ReduceJob& job) {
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
      SAMEBITS_FOR_ISA(context.isa(), sum_columns(input, block_size(job.size, first), job.inner,
                                                  columns.size(), lanes + task * room, out));
    }
  });
}

}  // namespace

void run(Context& context, const ReduceJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    job.inner == 1 ? reduce_last_dim<T>(context, job) : sum_middle_dim<T>(context, job);
  });
}

}  // namespace samebits::cpu
