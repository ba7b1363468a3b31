#include "samebits/cpu/simd/map.h"

#include "samebits/cpu/simd/vec.h"
#include "samebits/numerics/pointwise.h"
#include "samebits/numerics/random.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

template <class Formula, class T>
[[gnu::flatten]] void map_formula(const T* const* inputs, const T* scalars, T* out, int64_t count) {
  // Local copies, which the compiler knows that the stores cannot change.
  const T* rows[Formula::kInputs + 1];
  T constants[Formula::kScalars + 1];
  for (int i = 0; i < Formula::kInputs; ++i) rows[i] = inputs[i];
  for (int i = 0; i < Formula::kScalars; ++i) constants[i] = scalars[i];

  constexpr int kRegisters = kIsa == Isa::kScalar ? 1 : 4;
  for_each_stretch<T, kRegisters>(count, [&]<class Stretch>(Stretch stretch) {
    using V = typename Stretch::V;
    V arguments[Formula::kInputs + Formula::kScalars];
    for (int i = 0; i < Formula::kInputs; ++i) arguments[i] = stretch.load(rows[i]);
    for (int i = 0; i < Formula::kScalars; ++i) arguments[Formula::kInputs + i] = V(constants[i]);
    stretch.store(numerics::evaluate<Formula>(arguments), out);
  });
}

}  // namespace

template <class T>
void map(int formula, const T* const* inputs, const T* scalars, T* out, int64_t count) {
  numerics::PointwiseFormulas::visit(
      formula, [&]<class Formula>(Formula) { map_formula<Formula>(inputs, scalars, out, count); });
}

template <class T>
void map_random(int formula, const T* const* inputs, const T* scalars, T* out, int64_t count) {
  numerics::RandomFormulas::visit(
      formula, [&]<class Formula>(Formula) { map_formula<Formula>(inputs, scalars, out, count); });
}

template void map_random(int, const float* const*, const float*, float*, int64_t);
template void map_random(int, const double* const*, const double*, double*, int64_t);
template void map(int, const float* const*, const float*, float*, int64_t);
template void map(int, const double* const*, const double*, double*, int64_t);

}  // namespace samebits::cpu::SAMEBITS_ISA
