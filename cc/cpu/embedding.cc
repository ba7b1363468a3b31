#include "samebits/kernels/embedding.h"

#include <algorithm>
#include <cstring>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/move.h"
#include "samebits/cpu/simd/reduce.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 32768;

template <class Word>
void look_up(Isa isa, const LookUpJob& job, Range rows) {
  const auto table = job.table.as<const Word>();
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    Word* const out = static_cast<Word*>(job.out) + row * job.width;
    const int64_t index = job.indices[row];
    if (index < 0) {
      std::memset(out, 0, job.width * sizeof(Word));
    } else if (table.column_stride == 1) {
      const int64_t next = larger(job.indices[smaller(row + 1, rows.end - 1)], 0);
      const auto bytes = [&](int64_t i) { return reinterpret_cast<const char*>(table.at(i, 0)); };
      SAMEBITS_FOR_ISA(isa, copy_row(bytes(index), reinterpret_cast<char*>(out),
                                     job.width * sizeof(Word), bytes(next)));
    } else {
      for (int64_t i = 0; i < job.width; ++i)
        std::memcpy(out + i, table.at(index, i), sizeof(Word));
    }
  }
}

// The first row of task `task`. A row costs its terms and one more, and frequent ones often lie
// together.
int64_t first_row(const AddRowsJob& job, int tasks, int task) {
  const int64_t before = (job.starts[job.rows] + job.rows) * task / tasks;
  const auto is_before = [&](const int64_t& start) {
    return start + (&start - job.starts) < before;
  };
  return std::partition_point(job.starts, job.starts + job.rows, is_before) - job.starts;
}

}  // namespace

void run(Context& context, const LookUpJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_items(context, job.rows, job.width, kElementsPerTask, 1,
                   [&](Range rows) { look_up<T>(context.isa(), job, rows); });
  });
}

void run(Context& context, const AddRowsJob& job) {
  const auto work = static_cast<double>((job.starts[job.rows] + job.rows) * job.width);
  const int tasks = count_tasks(context.threads(), work, kElementsPerTask);
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel(context, tasks, [&](int task) {
      const Range rows = {first_row(job, tasks, task), first_row(job, tasks, task + 1)};
      SAMEBITS_FOR_ISA(context.isa(), add_named_rows<T>(job, rows));
    });
  });
}

}  // namespace samebits::cpu
