#include "samebits/cpu/simd/dot.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {

// Each lane runs the chain of one leaf.
template <class T>
[[gnu::flatten]] T dot_of_group(const T* a, const T* b, int leaves) {
  using numerics::kLeaf;
  using V = Vec<T>;
  constexpr int kStep = kTransposed<T>;
  constexpr int kLine = 64 / sizeof(T);
  constexpr int kFetched = kStep * V::kSize / kLine;  // The lines that a step uses up.
  T sums[numerics::kLeavesPerGroup];
  for (int first = 0; first < leaves; first += V::kSize) {
    V chains(0);
    for (int k = 0; k < kLeaf; k += kStep) {
      // The lanes' streams are too short for the hardware. The next group is fetched in order, as
      // far as the L2 cache, and from there each lane's next line.
      const int line = k / kLine * kLine + kLine;
      const int next = line < kLeaf ? line : V::kSize * kLeaf;
      for (int i = 0; i < kFetched; ++i) {
        const int far = numerics::kGroup + k * V::kSize + i * kLine;
        const int near = next + (k % kLine / kStep * kFetched + i) * kLeaf;
        prefetch<Cache::kL2>(a, far);
        prefetch<Cache::kL2>(b, far);
        prefetch(a, near);
        prefetch(b, near);
      }
      const auto x = load_transposed(a + k, kLeaf);
      const auto y = load_transposed(b + k, kLeaf);
      SAMEBITS_UNROLL for (int i = 0; i < kStep; ++i) {
        chains.raw[0] = V::R::fma(x.raw[i], y.raw[i], chains.raw[0]);
      }
    }
    chains.store(sums + first);
    a += V::kSize * kLeaf;
    b += V::kSize * kLeaf;
  }
  return numerics::add_leaves<T>(leaves, [&](int i) { return sums[i]; });
}

template float dot_of_group(const float*, const float*, int);
template double dot_of_group(const double*, const double*, int);

}  // namespace samebits::cpu::SAMEBITS_ISA
