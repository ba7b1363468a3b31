#include "samebits/cpu/simd/adam.h"

#include <cstring>

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// `param` starts at the first of the elements.
template <class T>
[[gnu::flatten, gnu::noinline]] void step_over(const PlainAdam& step, T* param, Range elements) {
  using numerics::canonical;
  using V = Vec<T>;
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

}  // namespace

template <class T>
void take_adam_step(const PlainAdam& step, Range elements) {
  if (reinterpret_cast<uintptr_t>(step.param) % sizeof(T) == 0) {
    return step_over(step, static_cast<T*>(step.param) + elements.begin, elements);
  }
  constexpr int64_t kPiece = 256;
  alignas(64) T aligned[kPiece];
  for (int64_t first = elements.begin; first < elements.end; first += kPiece) {
    const Range some = {first, smaller(first + kPiece, elements.end)};
    char* const own = static_cast<char*>(step.param) + first * sizeof(T);
    std::memcpy(aligned, own, some.size() * sizeof(T));
    step_over(step, aligned, some);
    std::memcpy(own, aligned, some.size() * sizeof(T));
  }
}

template void take_adam_step<float>(const PlainAdam&, Range);
template void take_adam_step<double>(const PlainAdam&, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
