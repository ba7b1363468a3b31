#include "samebits/cpu/simd/adam.h"

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {

template <class T>
[[gnu::flatten]] void take_adam_step(const PlainAdam& step, Range elements) {
  using numerics::canonical;
  using V = Vec<T>;
  T* const param = static_cast<T*>(step.param) + elements.begin;
  const T* const grad = static_cast<const T*>(step.grad) + elements.begin;
  T* const mean = static_cast<T*>(step.mean) + elements.begin;
  T* const square = static_cast<T*>(step.square) + elements.begin;
  const auto number = [](double value) { return V(static_cast<T>(value)); };
  const V rest1 = number(step.rest1);
  const V beta2 = number(step.beta2);
  const V rest2 = number(step.rest2);
  const V root_scale = number(step.root_scale);
  const V eps = number(step.eps);
  const V rate = number(-step.step_size);
  const V kept = number(step.kept);
  for_each_stretch<T, 1>(elements.size(), [&](auto at) {
    const V p = at.load(param);
    const V g = at.load(grad);
    const V m = fma(rest1, g - at.load(mean), at.load(mean));
    const V v = fma(rest2 * g, g, beta2 * at.load(square));
    at.store(canonical(m), mean);
    at.store(canonical(v), square);
    at.store(canonical(fma(rate, m / fma(sqrt(v), root_scale, eps), p * kept)), param);
  });
}

template void take_adam_step<float>(const PlainAdam&, Range);
template void take_adam_step<double>(const PlainAdam&, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
