#include "samebits/cpu/simd/channels.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/walk.h"
#include "samebits/numerics/channels.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

using numerics::centred;
using numerics::kSumLanes;

template <class T>
const T* from(const void* data, int64_t offset) {
  return data != nullptr ? static_cast<const T*>(data) + offset : nullptr;
}

// Joins `Laps` rows that lie kSumLanes apart onto their lane, which spares its loads and stores.
template <int Laps, bool HasGrad, class T>
[[gnu::flatten, gnu::noinline]] void join_rows(const T* x, const T* g, int64_t stride,
                                               const T* unit, const T* centre, int64_t width,
                                               T* sums, T* products) {
  for_each_stretch<T, 1>(width, [&](auto at) {
    auto sum = at.load(sums);
    auto product = at.load(products);
    SAMEBITS_UNROLL for (int i = 0; i < Laps; ++i) {
      const int64_t row = stride * kSumLanes * i;
      const auto d = centred(at.load(x + row), at.load(unit), at.load(centre));
      const auto term = HasGrad ? at.load(g + row) : d;
      prefetch(x + row + at.start, 1024 / sizeof(T));
      if constexpr (HasGrad) prefetch(g + row + at.start, 1024 / sizeof(T));
      sum = sum + term;
      product = product + term * d;
    }
    at.store(sum, sums);
    at.store(product, products);
  });
}

// `Rows` rows that share their numbers, which number(array, at) reads.
template <int Rows, bool HasGrad, class T, class Number>
SAMEBITS_INLINE void draw_rows(const ChannelLinesJob& job, int64_t row, int64_t width,
                               const Number& number) {
  const T* const x = from<T>(job.input, row * width);
  const T* const g = from<T>(job.grad, row * width);
  T* const out = static_cast<T*>(job.out) + row * width;
  for_each_stretch<T, 1>(width, [&](auto at) {
    const auto [unit, centre, slope, offset, factor] = number(at);
    SAMEBITS_UNROLL for (int i = 0; i < Rows; ++i) {
      auto y = numerics::line(at.load(x + i * width), unit, centre, slope, offset);
      if constexpr (HasGrad) y = (at.load(g + i * width) + y) * factor;
      at.store(numerics::canonical(y), out + i * width);
    }
  });
}

template <bool HasGrad, class T>
[[gnu::flatten]] void draw(const ChannelLinesJob job, Range rows) {
  struct Numbers {
    Vec<T> unit, centre, slope, offset, factor;
  };
  const auto numbers = [&](const auto& read) {
    return Numbers{read(job.unit), read(job.centre), read(job.slope), read(job.offset),
                   read(HasGrad ? job.factor : job.unit)};
  };
  if (job.inner > 1) {
    for (int64_t row = rows.begin, channel = row % job.channels; row < rows.end; ++row) {
      const Numbers own =
          numbers([&](const void* all) { return Vec<T>(static_cast<const T*>(all)[channel]); });
      draw_rows<1, HasGrad, T>(job, row, job.inner, [&](auto) { return own; });
      channel = channel + 1 == job.channels ? 0 : channel + 1;
    }
    return;
  }
  const auto by_lane = [&](auto at) {
    return numbers([&](const void* all) { return at.load(static_cast<const T*>(all)); });
  };
  constexpr int kRows = 4;
  int64_t row = rows.begin;
  for (; row + kRows <= rows.end; row += kRows)
    draw_rows<kRows, HasGrad, T>(job, row, job.channels, by_lane);
  for (; row < rows.end; ++row) draw_rows<1, HasGrad, T>(job, row, job.channels, by_lane);
}

}  // namespace

template <class T>
[[gnu::flatten]] void add_channel(const T* input, const T* grad, int count, T unit, T centre,
                                  T (&sums)[2]) {
  const auto d = [&](auto at) { return centred(at.load(input), at(unit), at(centre)); };
  const auto term = [&](auto at) { return grad != nullptr ? at.load(grad) : d(at); };
  sums[0] = reduce_stretches<numerics::Sum, T>(0, count, term);
  sums[1] = reduce_stretches<numerics::Sum, T>(0, count, [&](auto at) { return term(at) * d(at); });
}

template <class T>
void add_channels(const ChannelSumsJob& job, int64_t block, Range channels, T* lanes) {
  constexpr int kLaps = 4;
  const int64_t first = block * numerics::kSumBlock;
  const int rows = numerics::block_size(job.outer, first);
  const int64_t width = channels.size();
  const int64_t half = kSumLanes * width;
  for (int64_t i = 0; i < 2 * half; ++i) lanes[i] = 0;
  for (int row = 0; row < rows;) {
    const bool is_long = row + kLaps * kSumLanes <= rows;
    const auto join = job.grad != nullptr
                          ? (is_long ? join_rows<kLaps, true, T> : join_rows<1, true, T>)
                          : (is_long ? join_rows<kLaps, false, T> : join_rows<1, false, T>);
    for (int lane = 0; lane < kSumLanes && row + lane < rows; ++lane) {
      const int64_t offset = (first + row + lane) * job.channels + channels.begin;
      join(from<T>(job.input, offset), from<T>(job.grad, offset), job.channels,
           from<T>(job.unit, channels.begin), from<T>(job.centre, channels.begin), width,
           lanes + lane * width, lanes + half + lane * width);
    }
    row += (is_long ? kLaps : 1) * kSumLanes;
  }
  for (int i = 0; i < 2; ++i) {
    T* const out = static_cast<T*>(job.out) +
                   (i * numerics::count_blocks(job.outer) + block) * job.channels + channels.begin;
    for_each_stretch<T, 1>(width, [&](auto at) {
      Vec<T> all[kSumLanes];
      for (int lane = 0; lane < kSumLanes; ++lane)
        all[lane] = at.load(lanes + i * half + lane * width);
      at.store(numerics::fold<numerics::Sum>(all), out);
    });
  }
}

template <class T>
void draw_lines(const ChannelLinesJob& job, Range rows) {
  job.grad != nullptr ? draw<true, T>(job, rows) : draw<false, T>(job, rows);
}

template void add_channel(const float*, const float*, int, float, float, float (&)[2]);
template void add_channel(const double*, const double*, int, double, double, double (&)[2]);
template void add_channels(const ChannelSumsJob&, int64_t, Range, float*);
template void add_channels(const ChannelSumsJob&, int64_t, Range, double*);
template void draw_lines<float>(const ChannelLinesJob&, Range);
template void draw_lines<double>(const ChannelLinesJob&, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
