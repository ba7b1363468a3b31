#include "samebits/cpu/recurrent_team.h"

namespace samebits::cpu {
namespace {

template <class T>
void move_rows(const RowsJob& job, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t t = job.schedule.step_of(row);
    T* const vector = job.sequence.at<T>(job.schedule, t, job.schedule.sequence_of(t, row));
    T* const stored = static_cast<T*>(job.matrix) + (row - job.rows.begin) * job.matrix_stride;
    if (job.to_matrix) {
      copy_strided(vector, job.sequence.feature_stride, job.width, stored);
    } else {
      std::copy_n(stored, job.width, vector);
    }
  }
}

}  // namespace

void run(Context& context, const RowsJob& job) {
  constexpr int64_t kElementsPerTask = 1 << 15;
  parallel_ranges(context, job.rows.size(), ceil_div(kElementsPerTask, job.width), [&](Range part) {
    visit_floating(job.dtype, [&]<class T>(T) {
      move_rows<T>(job, {job.rows.begin + part.begin, job.rows.begin + part.end});
    });
  });
}

}  // namespace samebits::cpu
