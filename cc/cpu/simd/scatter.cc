#include "samebits/cpu/simd/scatter.h"

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {

template <class T>
[[gnu::flatten]] void add_runs(const ScatterPlan& plan, Range runs, const T* source, T* out) {
  const ScatterPlan copy = plan;  // Which the compiler knows that the stores cannot change.
  for (int64_t run = runs.begin; run < runs.end; ++run) {
    for_each_stretch<T, 4>(copy.inner.size, [&](auto at) { copy.add(run, source, out, at); });
  }
}

template <class T>
[[gnu::flatten]] void settle_row(ScatterRule rule, const Tally<T>* tallies, int64_t size, T* out) {
  // In blocks whose sums and counts are first set apart, for the vectors to load.
  constexpr int64_t kBlock = 256;
  T sums[kBlock];
  T counts[kBlock];
  for (; size > 0; size -= kBlock, tallies += kBlock, out += kBlock) {
    const int64_t count = smaller(size, kBlock);
    for (int64_t i = 0; i < count; ++i) {
      sums[i] = tallies[i].sum;
      counts[i] = static_cast<T>(tallies[i].count);
    }
    for_each_stretch<T, 1>(count, [&](auto at) {
      const Vec<T> self = at.load(out);
      const Vec<T> terms = at.load(counts);
      const Vec<T> all = terms + Vec<T>(rule.include_self ? T(1) : T(0));
      const Vec<T> settled = rule.settle([&] { return self; }, at.load(sums), all);
      at.store(select(terms == Vec<T>(0), self, settled), out);
    });
  }
}

template void add_runs(const ScatterPlan&, Range, const float*, float*);
template void add_runs(const ScatterPlan&, Range, const double*, double*);
template void settle_row(ScatterRule, const Tally<float>*, int64_t, float*);
template void settle_row(ScatterRule, const Tally<double>*, int64_t, double*);

}  // namespace samebits::cpu::SAMEBITS_ISA
