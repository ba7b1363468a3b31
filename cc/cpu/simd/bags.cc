#include "samebits/cpu/simd/bags.h"

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// The job is a copy, which the compiler knows that the stores cannot change.
template <class T>
[[gnu::flatten]] void join_each(const BagsJob job, Range bags) {
  for (int64_t bag = bags.begin; bag < bags.end; ++bag) {
    if (job.chosen != nullptr) {
      job.choose<T>(bag, {0, job.width});
    } else {
      for_each_stretch<T, 4>(job.width, [&](auto at) { job.add<T>(bag, at); });
    }
  }
}

}  // namespace

void join_bags(const BagsJob& job, Range bags) {
  job.dtype == DType::kFloat32 ? join_each<float>(job, bags) : join_each<double>(job, bags);
}

}  // namespace samebits::cpu::SAMEBITS_ISA
