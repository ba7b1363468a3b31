#include "samebits/cpu/simd/distances.h"

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// A few rows take each stretch of columns in turn, while that is in the cache. The job is a copy,
// which the compiler knows that the stores cannot change.
template <class T>
[[gnu::flatten]] void measure_block(const DistancesJob job, Range rows) {
  job.visit([&](auto kind) {
    for_each_stretch<T, 4>(job.columns, [&](auto at) {
      for (int64_t row = rows.begin; row < rows.end; ++row) job.compute<kind(), T>(row, at);
    });
  });
  for (int64_t row = rows.begin; job.kind == DistancesJob::kSquares && row < rows.end; ++row) {
    for (int64_t column = 0; column < job.columns; ++column) job.take_root<T>(row, column);
  }
}

}  // namespace

void measure_rows(const DistancesJob& job, Range rows) {
  constexpr int64_t kRows = 16;
  const auto measure = job.dtype == DType::kFloat32 ? measure_block<float> : measure_block<double>;
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    measure(job, {row, smaller(row + kRows, rows.end)});
  }
}

}  // namespace samebits::cpu::SAMEBITS_ISA
