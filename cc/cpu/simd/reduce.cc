#include "samebits/cpu/simd/reduce.h"

#include <cstring>

#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::kSumLanes;

template <class Reduction, class T>
[[gnu::flatten]] void reduce_each(const T* input, int64_t rows, int size, T* out) {
  for (int64_t row = 0; row < rows; ++row) {
    out[row] = numerics::canonical(reduce_stretches<Reduction, T>(row * size, size, [&](auto at) {
      // The processor's own prefetching stops at each page, and one stream gives it too little.
      constexpr uintptr_t kBytesAhead = 8192;
      __builtin_prefetch(
          reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(input + at.start) + kBytesAhead));
      return Reduction::term(at.load(input));
    }));
  }
}

// Adds `rows` rows onto `sums`, in order. A few go together, to spare loads and stores of the sums.
template <class T>
[[gnu::flatten, gnu::noinline]] void add_onto(T* sums, int64_t width, const T* input, int64_t rows,
                                              int64_t stride) {
  constexpr int64_t kTogether = 4;
  for (int64_t row = 0; row < rows; row += kTogether) {
    const int64_t count = smaller(kTogether, rows - row);
    const T* const first = input + row * stride;
    for_each_stretch<T, 4>(width, [&](auto at) {
      auto sum = at.load(sums);
      for (int64_t i = 0; i < count; ++i) sum = sum + at.load(first + i * stride);
      at.store(sum, sums);
    });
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
  int64_t used = smaller(rows, kSumLanes);
  std::memset(lanes, 0, used * width * sizeof(T));
  const int64_t lap = kSumLanes * stride;
  if (width == stride) {
    // The rows of one lap through the lanes are one long row, however narrow each is.
    add_onto(lanes, lap, input, rows / kSumLanes, lap);
    add_onto(lanes, rows % kSumLanes * width, input + rows / kSumLanes * lap, 1, 0);
  } else {
    for (int64_t j = 0; j < used; ++j) {
      add_onto(lanes + j * width, width, input + j * stride, ceil_div(rows - j, kSumLanes), lap);
    }
  }
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    if (used > half) add_onto(lanes, (used - half) * width, lanes + half * width, 1, 0);
    used = smaller(used, half);
  }
  for_each_stretch<T, 2>(width,
                         [&](auto at) { at.store(numerics::canonical(at.load(lanes)), out); });
}

template <class T>
[[gnu::flatten]] void add_named_rows(const AddRowsJob& job, Range rows) {
  const AddRowsJob copy = job;  // Which the compiler knows that the stores cannot change.
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for_each_stretch<T, 4>(copy.width, [&](auto at) { add_rows<T>(copy, row, at); });
  }
}

template void reduce_rows(int, const float*, int64_t, int, float*);
template void reduce_rows(int, const double*, int64_t, int, double*);
template void sum_columns(const float*, int, int64_t, int64_t, float*, float*);
template void sum_columns(const double*, int, int64_t, int64_t, double*, double*);
template void add_named_rows<float>(const AddRowsJob&, Range);
template void add_named_rows<double>(const AddRowsJob&, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
