#include "samebits/cpu/simd/iteration.h"

#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/iterations.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

template <class Formula>
[[gnu::flatten, gnu::noinline]] void loop(IterationBlock& block, int count) {
  using V = Vec<double, kIsa == Isa::kScalar ? 1 : 2>;
  static_assert(Formula::kInputs <= IterationBlock::kMostArguments &&
                V::kSize <= IterationBlock::kStretch);
  SAMEBITS_NO_UNROLL for (int i = 0; i < count; i += V::kSize) {
    V values[Formula::kInputs];
    for (int j = 0; j < Formula::kInputs; ++j) values[j] = V::load(block.arguments[j] + i);
    numerics::evaluate<Formula>(values).store(block.arguments[0] + i);
  }
}

}  // namespace

void iterate(int formula, IterationBlock& block, int count) {
  numerics::Iterations::visit(formula,
                              [&]<class Formula>(Formula) { loop<Formula>(block, count); });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
