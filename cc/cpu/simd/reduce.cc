#include "samebits/cpu/simd/reduce.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::kSumLanes;

template <class Reduction, class T>
[[gnu::flatten]] void reduce_each(const T* input, int64_t rows, int size, T* out) {
  for (int64_t row = 0; row < rows; ++row) {
    out[row] = numerics::canonical(reduce_stretches<Reduction, T>(row * size, size, [&](auto at) {
      // The processor's own prefetching stops at each page, and one stream gives it too little.
      prefetch(input + at.start, 8192 / sizeof(T));
      return Reduction::term(at.load(input));
    }));
  }
}

// Adds kRows rows that lie `stride` apart, in order, onto `sums` or, if they are `fresh`, onto +0.
// Meanwhile it fetches what lies `ahead` of them.
template <int kRows, class T>
[[gnu::flatten, gnu::noinline]] void add_onto(T* sums, bool fresh, int64_t width, const T* input,
                                              int64_t stride, int64_t ahead) {
  for_each_stretch<T, 2>(width, [&]<class Stretch>(Stretch at) {
    auto sum = fresh ? typename Stretch::V(0) : at.load(sums);
    for (int i = 0; i < kRows; ++i) {
      prefetch(input + i * stride + at.start, ahead);
      sum = sum + at.load(input + i * stride);
    }
    at.store(sum, sums);
  });
}

// Adds kLaps laps through the first `used` lanes. A few go together, to spare loads and stores of
// the lanes.
template <int kLaps, class T>
void add_laps(T* lanes, bool fresh, int64_t used, int64_t width, const T* input, int64_t stride) {
  constexpr int64_t kAhead = 1024 / sizeof(T);
  const int64_t lap = kSumLanes * stride;
  // The rows of a lap are then one long row, however narrow each is.
  if (width == stride) return add_onto<kLaps>(lanes, fresh, used * width, input, lap, kAhead);
  for (int64_t j = 0; j < used; ++j) {
    add_onto<kLaps>(lanes + j * width, fresh, width, input + j * stride, lap, stride);
  }
}

}  // namespace

template <class T>
void reduce_rows(int reduction, const T* input, int64_t rows, int size, T* out) {
  numerics::Reductions::visit(reduction, [&]<class Reduction>(Reduction) {
    reduce_each<Reduction>(input, rows, size, out);
  });
}

template <class T>
void sum_columns(const T* input, int rows, int64_t stride, int64_t width, T* lanes, T* out) {
  constexpr int kTogether = 4;
  int row = 0;
  for (; row + kTogether * kSumLanes <= rows; row += kTogether * kSumLanes) {
    add_laps<kTogether>(lanes, row == 0, kSumLanes, width, input + row * stride, stride);
  }
  for (; row < rows; row += kSumLanes) {
    add_laps<1>(lanes, row == 0, smaller(kSumLanes, rows - row), width, input + row * stride,
                stride);
  }
  int64_t used = smaller(rows, kSumLanes);
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    if (used > half) add_onto<1>(lanes, false, (used - half) * width, lanes + half * width, 0, 0);
    used = smaller(used, half);
  }
  for_each_stretch<T, 2>(width,
                         [&](auto at) { at.store(numerics::canonical(at.load(lanes)), out); });
}

template void reduce_rows(int, const float*, int64_t, int, float*);
template void reduce_rows(int, const double*, int64_t, int, double*);
template void sum_columns(const float*, int, int64_t, int64_t, float*, float*);
template void sum_columns(const double*, int, int64_t, int64_t, double*, double*);

}  // namespace samebits::cpu::SAMEBITS_ISA
