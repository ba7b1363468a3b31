#include "samebits/cpu/simd/teams.h"

#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// Up to this many elements go one by one. A load waits long for a partial store to the same place.
constexpr int64_t kFew = 4;

template <class T>
struct Single {
  using V = T;
  SAMEBITS_INLINE T load(const T* row) const { return row[start]; }
  SAMEBITS_INLINE void store(T x, T* row) const { row[start] = x; }

  int64_t start;
};

// The team of numerics/team.h. A loop stays a function of its own, which several steps may share,
// and takes a copy of its body, which the compiler then knows that the stores cannot change.
template <class T>
struct Team {
  template <class Body>
  [[gnu::flatten, gnu::noinline]] static void each(int64_t count, Body body) {
    if (count > kFew) return for_each_at<T, 4>(count, body);
    for (int64_t i = 0; i < count; ++i) body(At<Single<T>>{{i}});
  }
  SAMEBITS_INLINE static void each_index(int64_t count, const auto& body) {
    for (int64_t i = 0; i < count; ++i) body(i);
  }
  SAMEBITS_INLINE void each_row(int64_t count, const auto& body) const {
    for (int64_t i = 0; i < count; ++i) body(i, *this);
  }
  SAMEBITS_INLINE static void alone(const auto& body) { body(); }

  template <class Reduction, class Term>
  [[gnu::flatten, gnu::noinline]] static T reduce(int64_t count, Term term) {
    if (count > kFew) return Row<T>{0, count, 0}.template reduce<Reduction>(term);
    T lanes[kFew];
    for (int64_t i = 0; i < kFew; ++i) {
      const T start = Reduction::kStart;
      lanes[i] = i < count ? Reduction::join(start, term(At<Single<T>>{{i}})) : start;
    }
    return numerics::fold<Reduction, kFew>(lanes);
  }
  SAMEBITS_INLINE static T sum(int64_t count, const auto& term) {
    return reduce<numerics::Sum>(count, term);
  }
  SAMEBITS_INLINE static T largest(int64_t count, const auto& term) {
    return reduce<numerics::Greatest>(count, term);
  }
  SAMEBITS_INLINE static int64_t first(int64_t /*count*/, const auto& test) {
    int64_t i = 0;
    while (!test(i)) ++i;
    return i;
  }

  int64_t matrix;
  Range columns;
};

template <class T, class Step>
[[gnu::noinline]] void run_step(const Step& step, const Teams& teams, Range some) {
  for (int64_t i = some.begin; i < some.end; ++i) {
    step(Team<T>{teams.matrix_of(i), teams.columns_of(i)});
  }
}

}  // namespace

void run_teams(const TeamJob& job, Range some) {
  job.step.visit([&]<class T>(const auto& step, T) { run_step<T>(step, job.teams, some); });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
