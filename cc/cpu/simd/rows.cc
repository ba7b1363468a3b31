#include "samebits/cpu/simd/rows.h"

#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// Each takes a copy of its formula, which the compiler then knows that the stores cannot change.

template <class T, class Formula>
[[gnu::flatten, gnu::noinline]] void walk_last_dim(Formula formula, int64_t size, Range rows,
                                                   int step) {
  for (int64_t row = rows.begin; row < rows.end; row += step)
    formula(Row<T>{row, size, row * size});
}

template <class T, class Formula>
[[gnu::flatten, gnu::noinline]] void walk_middle_dim(Formula formula, RowShape shape, Range rows) {
  for (int64_t row = rows.begin; row < rows.end;) {
    const int64_t column = row % shape.inner;
    const int64_t count = smaller(shape.inner - column, rows.end - row);
    const int64_t offset = (row - column) * shape.size + column;
    for_each_stretch<T, 2>(count, [&]<class Stretch>(Stretch stretch) {
      formula(Rows<Stretch>{stretch, shape.size, shape.inner, offset});
    });
    row += count;
  }
}

template <class T, class Formula>
[[gnu::flatten, gnu::noinline]] void update(Formula formula, Range elements) {
  for_each_at<T>(elements.size(), [&](auto at) {
    at.start += elements.begin;
    formula(at);
  });
}

}  // namespace

void walk_rows(const RowJob& job, Range rows, int step) {
  job.formula.visit([&]<class Formula, class T>(const Formula& formula, T) {
    if constexpr (kTakesAnyDim<Formula, T>) {
      if (job.shape.inner > 1) return walk_middle_dim<T>(formula, job.shape, rows);
    }
    walk_last_dim<T>(formula, job.shape.size, rows, step);
  });
}

void take_step(const StepJob& job, Range elements) {
  job.formula.visit([&]<class T>(const auto& formula, T) { update<T>(formula, elements); });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
