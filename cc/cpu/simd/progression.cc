#include "samebits/cpu/simd/progression.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// Offsets are counted in doubles, which is exact, and spares a conversion for each element.
template <class T>
[[gnu::noinline]] void fill_line(const numerics::Line line, T* out, Range positions) {
  constexpr int kBlock = 16;
  double offsets[kBlock];
  for (int j = 0; j < kBlock; ++j) {
    offsets[j] = static_cast<double>(positions.begin - line.origin) + j;
  }
  int64_t i = positions.begin;
  for (; i + kBlock <= positions.end; i += kBlock) {
#pragma GCC unroll 4  // Not all of it, which would leave the vectoriser no loop.
    for (int j = 0; j < kBlock; ++j) {
      out[i + j] = line.at_offset<T>(offsets[j]);
      offsets[j] += kBlock;
    }
  }
#pragma GCC unroll 1
  for (; i < positions.end; ++i) out[i] = line.at<T>(i);
}

}  // namespace

void fill(const CountJob& job, Range positions) {
  job.visit([&]<class T>(T) {
    const numerics::Count count = job.formula;
    T* const out = static_cast<T*>(job.out);
    for (int64_t i = positions.begin, end = positions.end; i < end; ++i) out[i] = count.at<T>(i);
  });
}

void fill(const LinesJob& job, Range positions) {
  const int64_t starts[] = {0, job.formula.middle, job.formula.above, job.count};
  for (int i = 0; i < 3; ++i) {
    const Range part = {larger(positions.begin, starts[i]), smaller(positions.end, starts[i + 1])};
    if (part.size() <= 0) continue;
    job.visit([&]<class T>(T) { fill_line(job.formula.lines[i], static_cast<T*>(job.out), part); });
  }
}

}  // namespace samebits::cpu::SAMEBITS_ISA
