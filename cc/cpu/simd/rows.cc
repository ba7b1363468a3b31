#include "samebits/cpu/simd/rows.h"

#include <array>

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// A formula passes over a row several times, and all but the first find it in the cache. So that
// memory is not idle meanwhile, each pass fetches one row that a later pass will need. These list
// those rows, given where the current one and the next start.
template <class T>
std::array<const T*, 3> to_fetch(const numerics::Softmax<T>& f, int64_t now, int64_t next) {
  return {f.input + now, f.input + next, f.out + next};
}
template <class T>
std::array<const T*, 3> to_fetch(const numerics::LogSoftmax<T>& f, int64_t now, int64_t next) {
  return {f.input + now, f.input + next, f.out + next};
}
template <class T>
std::array<const T*, 3> to_fetch(const numerics::LayerNorm<T>& f, int64_t now, int64_t next) {
  return {f.input + now, f.out + now, f.input + next};
}
template <class T>
std::array<const T*, 5> to_fetch(const numerics::LayerNormBackward<T>& f, int64_t now,
                                 int64_t next) {
  if (f.means != nullptr) return {f.out + now, f.input + next, f.grad + next};  // Two passes fewer.
  return {f.input + now, f.out + now, f.grad + now, f.input + next, f.grad + next};
}

// A row of one block at most, which is short enough for the next to fit the cache beside it.
template <class T, size_t kPasses>
struct FetchingRow : Row<T> {
  SAMEBITS_INLINE auto fetching(const auto& body) const {
    return [&body, row = wanted[pass++ % kPasses]](auto at) {
      prefetch(row, at.start);
      return body(at);
    };
  }
  SAMEBITS_INLINE T sum(const auto& term) const {
    return reduce_stretches<numerics::Sum, T>(0, this->size, fetching(term));
  }
  SAMEBITS_INLINE T largest(const auto& term) const {
    return reduce_stretches<numerics::Largest, T>(0, this->size, fetching(term));
  }
  SAMEBITS_INLINE void each(const auto& body) const { for_each_at<T>(this->size, fetching(body)); }

  std::array<const T*, kPasses> wanted;
  mutable size_t pass = 0;
};

// Each takes a copy of its formula, which the compiler then knows that the stores cannot change.

template <class T, class Formula>
[[gnu::flatten, gnu::noinline]] void walk_last_dim(Formula formula, int64_t size, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) formula(Row<T>{row, size, row * size});
}

template <class T, class Formula>
[[gnu::flatten, gnu::noinline]] void walk_short_rows(Formula formula, int64_t size, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const auto wanted = to_fetch(formula, row * size, (row + 1) * size);
    formula(FetchingRow<T, std::tuple_size_v<decltype(wanted)>>{{row, size, row * size}, wanted});
  }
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

}  // namespace

void walk_rows(const RowJob& job, Range rows) {
  job.formula.visit([&]<class Formula, class T>(const Formula& formula, T) {
    if constexpr (kTakesAnyDim<Formula, T>) {
      if (job.shape.inner > 1) return walk_middle_dim<T>(formula, job.shape, rows);
    }
    const int64_t size = job.shape.size;
    if constexpr (requires { to_fetch(formula, 0, 0); }) {
      if (size <= numerics::kSumBlock) return walk_short_rows<T>(formula, size, rows);
    }
    walk_last_dim<T>(formula, size, rows);
  });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
