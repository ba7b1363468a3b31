#include "samebits/cpu/simd/reduce.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::kSumLanes;

template <class Reduction, class T>
[[gnu::flatten]] void reduce_each(const T* input, int64_t rows, int size, T* out) {
  for (int64_t row = 0; row < rows; ++row) {
    out[row] = numerics::stored(reduce_stretches<Reduction, T>(row * size, size, [&](auto at) {
      // The processor's own prefetching stops at each page, and one stream gives it too little.
      prefetch(input + at.start, 8192 / sizeof(T));
      return Reduction::term(at.load(input));
    }));
  }
}

// One row's terms, joined in any order into the lanes of a register.
template <class Reduction, class T>
SAMEBITS_INLINE Vec<T> lanes_of(const T* row, int size) {
  using One = Vec<T>;
  constexpr int kChains = 4;  // Which hide the latency of a join.
  One all(Reduction::kStart);
  int done = 0;
  if (size >= kChains * One::kSize) {
    One chains[kChains] = {all, all, all, all};
    for (; done + kChains * One::kSize <= size;) {
      for (One& chain : chains) {
        prefetch(row + done, 8192 / sizeof(T));
        chain = Reduction::join(chain, Reduction::term(One::load(row + done)));
        done += One::kSize;
      }
    }
    all = numerics::fold<Reduction, kChains>(chains);
  }
  for (; done < size; done += One::kSize) {
    const int64_t left = smaller(size - done, One::kSize);
    const One joined = Reduction::join(all, Reduction::term(Partial<T>{done, left}.load(row)));
    all = select(One::load(kLaneNumbers<T>) < One(static_cast<T>(left)), joined, all);
  }
  return all;
}

// The lanes of a register's worth of rows are joined together, turned on their side.
template <class Reduction, class T>
  requires Reduction::kAnyOrder
[[gnu::flatten]] void reduce_each(const T* input, int64_t rows, int size, T* out) {
  constexpr int kSide = kLanes<T>;
  T square[kSide * kSide] = {};
  for (int64_t first = 0; first < rows; first += kSide) {
    const Partial<T> some = {first, smaller(rows - first, kSide)};
    for (int64_t i = 0; i < some.count; ++i) {
      lanes_of<Reduction>(input + (first + i) * size, size).store(square + i * kSide);
    }
    Vec<T> all(Reduction::kStart);
    for (int j = 0; j < kSide; j += kTransposed<T>) {
      for (const auto raw : load_transposed(square + j, kSide).raw) {
        Vec<T> next;
        next.raw[0] = raw;
        all = Reduction::join(all, next);
      }
    }
    some.store(numerics::stored(all), out);
  }
}

// Joins kRows rows that lie `stride` apart, in order, onto `lanes` or, if they are `fresh`, onto
// the start. Meanwhile it fetches what lies `ahead` of them.
template <class Reduction, int kRows, class T>
[[gnu::flatten, gnu::noinline]] void join_onto(T* lanes, bool fresh, int64_t width, const T* input,
                                               int64_t stride, int64_t ahead) {
  for_each_stretch<T, 2>(width, [&]<class Stretch>(Stretch at) {
    auto value = fresh ? typename Stretch::V(Reduction::kStart) : at.load(lanes);
    for (int i = 0; i < kRows; ++i) {
      prefetch(input + i * stride + at.start, ahead);
      value = Reduction::join(value, Reduction::term(at.load(input + i * stride)));
    }
    at.store(value, lanes);
  });
}

// Joins kLaps laps through the first `used` of `count` lanes. A few go together, to spare loads and
// stores of the lanes.
template <class Reduction, int kLaps, class T>
void join_laps(T* lanes, bool fresh, int64_t used, int64_t count, int64_t width, const T* input,
               int64_t stride) {
  constexpr int64_t kAhead = 1024 / sizeof(T);
  const int64_t lap = count * stride;
  // The rows of a lap are then one long row, however narrow each is.
  if (width == stride) {
    return join_onto<Reduction, kLaps>(lanes, fresh, used * width, input, lap, kAhead);
  }
  for (int64_t j = 0; j < used; ++j) {
    join_onto<Reduction, kLaps>(lanes + j * width, fresh, width, input + j * stride, lap,
                                used > 1 ? stride : kLaps * lap);
  }
}

template <class Reduction, class T>
void reduce_down(const T* input, int rows, int64_t stride, int64_t width, T* lanes, T* out) {
  constexpr int kTogether = 4;
  // If the order is free, one lane of a wide row is work enough, and stays in the L1 cache.
  const int count = Reduction::kAnyOrder && width >= 256 ? 1 : kSumLanes;
  int row = 0;
  for (; row + kTogether * count <= rows; row += kTogether * count) {
    join_laps<Reduction, kTogether>(lanes, row == 0, count, count, width, input + row * stride,
                                    stride);
  }
  for (; row < rows; row += count) {
    join_laps<Reduction, 1>(lanes, row == 0, smaller(count, rows - row), count, width,
                            input + row * stride, stride);
  }
  int64_t used = smaller(rows, count);
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    if (used <= half) continue;
    join_onto<typename Reduction::OfBlocks, 1>(lanes, false, (used - half) * width,
                                               lanes + half * width, 0, 0);
    used = half;
  }
  for_each_stretch<T, 1>(width, [&](auto at) { at.store(numerics::stored(at.load(lanes)), out); });
}

}  // namespace

template <class T>
void reduce_rows(int reduction, const T* input, int64_t rows, int size, T* out) {
  numerics::Reductions::visit(reduction, [&]<class Reduction>(Reduction) {
    reduce_each<Reduction>(input, rows, size, out);
  });
}

template <class T>
void reduce_columns(int reduction, const T* input, int rows, int64_t stride, int64_t width,
                    T* lanes, T* out) {
  numerics::Reductions::visit(reduction, [&]<class Reduction>(Reduction) {
    reduce_down<Reduction>(input, rows, stride, width, lanes, out);
  });
}

template <class T>
[[gnu::flatten]] void turn_lines(const T* from, int64_t stride, int64_t length, int64_t lines,
                                 T* to) {
  constexpr int kStep = kTransposed<T>;
  constexpr int kLine = 64 / sizeof(T);
  constexpr int kFetched = ceil_div(kLanes<T> * kStep, kLine);
  constexpr int kAhead = 32;
  if (length < kLanes<T> || lines < kStep) {
    for (int64_t j = 0; j < lines; ++j) {
      for (int64_t i = 0; i < length; ++i) to[j * length + i] = from[i * stride + j];
    }
    return;
  }
  // The last step in each direction overlaps the one before.
  for (int64_t down = 0; down < length; down += kLanes<T>) {
    const int64_t i = smaller(down, length - kLanes<T>);
    for (int64_t across = 0; across < lines; across += kStep) {
      // The steps through one cache line share out the fetching of those below it.
      for (int r = 0; r < kFetched; ++r) {
        const int64_t row = i + kAhead + across % kLine / kStep * kFetched + r;
        prefetch(from, row * stride + across / kLine * kLine + kLine - 1);
      }
      const int64_t j = smaller(across, lines - kStep);
      const auto turned = load_transposed(from + i * stride + j, stride);
      for (int k = 0; k < kStep; ++k) Register<T>::store(turned.raw[k], to + (j + k) * length + i);
    }
    for (int r = 0; r < kLanes<T>; ++r) prefetch(from, (i + kAhead + r) * stride);
  }
}

template void reduce_rows(int, const float*, int64_t, int, float*);
template void reduce_rows(int, const double*, int64_t, int, double*);
template void reduce_columns(int, const float*, int, int64_t, int64_t, float*, float*);
template void reduce_columns(int, const double*, int, int64_t, int64_t, double*, double*);
template void turn_lines(const float*, int64_t, int64_t, int64_t, float*);
template void turn_lines(const double*, int64_t, int64_t, int64_t, double*);

}  // namespace samebits::cpu::SAMEBITS_ISA
