// The lanes of a register run over the elements of a pixel. Where those are too few, as when the
// channels are not innermost, a band of several images is turned on its side in scratch memory.
#include "samebits/kernels/window.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/move.h"
#include "samebits/cpu/simd/window.h"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/move.h"

namespace samebits::cpu {
namespace {

constexpr double kTermsPerTask = 1 << 17;
constexpr int64_t kBandBytes = 128 << 10;

// The most terms that a window has.
int64_t largest_window(const Windows& windows) {
  int64_t terms = 1;
  for (const WindowAxis& axis : windows.axes) {
    terms *= std::ranges::max(std::span(axis.spans, axis.results), {}, &Span::count).count;
  }
  return terms;
}

// Cuts the results into bands along the first axis that has more than one row.
struct Bands {
  // A band takes about `pixels` of sources and results together, and at least a row.
  Bands(const Windows& windows, int64_t pixels, bool with_halo)
      : axis(*std::find_if(windows.axes, windows.axes + kWindowAxes - 1,
                           [](const WindowAxis& each) { return each.sources * each.results > 1; })),
        source_row(windows.sources() / axis.sources),
        result_row(windows.results() / axis.results) {
    rows = larger(pixels / (result_row + windows.sources() / axis.results), 1);
    // No more than half of what a band loads is then loaded again by the next.
    const int64_t middle = axis.results / 2;
    const int64_t reach = sources_of({middle, middle + 1}).size() / source_row;
    if (with_halo) rows = larger(rows, reach * axis.results / axis.sources);
    count = ceil_div(axis.results, rows);
    rows = ceil_div(axis.results, count);
    for (int64_t band = 0; band < count; ++band) sources.push_back(sources_of(rows_of(band)));
  }

  Range rows_of(int64_t band) const {
    return {band * rows, smaller((band + 1) * rows, axis.results)};
  }
  Range results_of(Range some) const { return {some.begin * result_row, some.end * result_row}; }

  Range sources_of(Range some) const {
    Range all = {axis.sources, 0};
    for (const Span& span : std::span(axis.spans + some.begin, some.size())) {
      if (span.count == 0) continue;
      all = {smaller(all.begin, span.first),
             larger(all.end, span.first + (span.count - 1) * axis.step + 1)};
    }
    return {smaller(all.begin, all.end) * source_row, all.end * source_row};
  }

  const WindowAxis& axis;
  int64_t source_row;  // In pixels.
  int64_t result_row;
  int64_t rows;
  int64_t count;
  std::vector<Range> sources;  // The pixels that each band reads.
};

// How many images are turned together. One is not turned at all.
template <class T>
int64_t images_together(Isa isa, const Windows& windows) {
  const int64_t in_register = lanes<T>(isa);
  if (windows.inner >= in_register || windows.outer * windows.inner <= 2) return 1;
  const int64_t row_bytes = windows.axes[2].sources * windows.inner * in_register * sizeof(T);
  const bool is_short =
      row_bytes <= kBandBytes / 16 || windows.sources() == windows.axes[2].sources;
  return smaller(windows.outer, in_register * (is_short && windows.inner < 4 ? 4 : 1));
}

template <class T>
void turn(Isa isa, const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
          int64_t columns) {
  using Word = numerics::Bits<T>;
  SAMEBITS_FOR_ISA(isa, transpose(reinterpret_cast<const Word*>(from), from_stride,
                                  reinterpret_cast<Word*>(to), to_stride, rows, columns));
}

template <class T>
void reduce(Context& context, const WindowJob& job) {
  const Isa isa = context.isa();
  const Windows& windows = job.windows;
  const int64_t inner = windows.inner;
  const int64_t together = images_together<T>(isa, windows);
  const int64_t width = together * inner;
  const Bands bands(windows, kBandBytes / sizeof(T) / width, /*with_halo=*/together > 1);
  const int64_t items = ceil_div(windows.outer, together) * bands.count;
  const int64_t source_size = windows.sources() * inner;
  const int64_t result_size = windows.results() * inner;
  const double terms = static_cast<double>(windows.outer * result_size) *
                       static_cast<double>(largest_window(windows));
  const int tasks =
      count_tasks(static_cast<int>(smaller(context.threads(), items)), terms, kTermsPerTask);

  // Each task has room for a pixel's places, or for a turned band's places, results and sources.
  const int64_t band_room = round_up(bands.rows * bands.result_row * width, kCacheLine);
  int64_t room = round_up(inner, kCacheLine);
  for (int64_t band = 0; together > 1 && band < bands.count; ++band) {
    const int64_t sources = bands.sources[band].size() * width;
    room = larger(room, 2 * band_room + round_up(sources, kCacheLine));
  }
  Scratch scratch(context, Device::cpu());
  T* const memory = scratch.take<T>(tasks * room);

  // Unless the windows pass over most of the sources.
  const bool fetches = static_cast<double>(windows.outer * source_size) <= 1.25 * terms;
  const auto upcoming = [&](int64_t item) -> Upcoming<T> {
    if (item == items || !fetches) return {};
    const int64_t image = item / bands.count * together;
    const int64_t band = item % bands.count;
    Range fresh = bands.sources[band];
    if (band > 0) fresh.begin = smaller(bands.sources[band - 1].end, fresh.end);
    return {static_cast<const T*>(job.input) + image * source_size + fresh.begin * inner,
            fresh.size() * inner, smaller(together, windows.outer - image), source_size};
  };

  const auto run_band = [&](int64_t item, T* places) {
    const int64_t image = item / bands.count * together;
    const Range rows = bands.rows_of(item % bands.count);
    const Upcoming<T> next = upcoming(item + 1);
    const int64_t images = smaller(together, windows.outer - image);
    const Range pixels = bands.results_of(rows);
    const int64_t count = pixels.size() * inner;
    const int64_t start = image * result_size + pixels.begin * inner;
    const T* const input = static_cast<const T*>(job.input) + image * source_size;
    T* const out = static_cast<T*>(job.out) + start;
    int64_t* const indices = job.pixels != nullptr ? job.pixels + start : nullptr;
    if (images == 1) {
      const WindowBand<T> band = {pixels, inner, input, 0, out, places, indices, next};
      return SAMEBITS_FOR_ISA(isa, reduce_windows(job, band));
    }
    T* const to = places + band_room;
    T* const from = to + band_room;
    const Range sources = bands.sources[item % bands.count];
    turn(isa, input + sources.begin * inner, source_size, from, images, images,
         sources.size() * inner);
    const WindowBand<T> band = {pixels, images * inner, from,    sources.begin,
                                to,     places,         nullptr, next};
    SAMEBITS_FOR_ISA(isa, reduce_windows(job, band));
    turn(isa, to, images, out, result_size, count, images);
    if (indices == nullptr) return;
    turn(isa, places, images, to, count, count, images);
    for (int64_t i = 0; i < images; ++i) {
      SAMEBITS_FOR_ISA(isa, widen_places(to + i * count, count, indices + i * result_size));
    }
  };
  parallel(context, tasks, [&](int task) {
    const Range mine = piece(items, tasks, task);
    for (int64_t item = mine.begin; item < mine.end; ++item) {
      run_band(item, memory + task * room);
    }
  });
}

// Some rows of the last axis.
template <class Word>
void copy_rows(Isa isa, const WindowJob& job, Range rows) {
  const Windows& windows = job.windows;
  const int64_t width = windows.inner;
  const int64_t bytes = width * sizeof(Word);
  const Span* const spans = windows.axes[2].spans;
  const int64_t count = windows.axes[2].results;
  const int64_t image_rows = windows.results() / count;
  const Word* before = nullptr;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    Window window = windows.of(row % image_rows * count);
    window.wide = {};
    const int64_t first = row / image_rows * windows.sources() + window.corner(windows.axes);
    const Word* const from = static_cast<const Word*>(job.input) + first * width;
    Word* const to = static_cast<Word*>(job.out) + row * count * width;
    if (bytes >= 32 && sizeof(Word) >= sizeof(float)) {
      SAMEBITS_FOR_ISA(isa, copy_pixels(reinterpret_cast<const float*>(from), spans, count,
                                        bytes / sizeof(float), reinterpret_cast<float*>(to)));
    } else if (from == before) {
      std::memcpy(to, to - count * width, count * bytes);
    } else {
      for (int64_t i = 0; i < width; ++i) {
        _Pragma("GCC unroll 4") for (int64_t x = 0; x < count; ++x) {
          std::memcpy(to + x * width + i, from + spans[x].first * width + i, sizeof(Word));
        }
      }
    }
    before = from;
  }
}

// While no more than a leaf of terms can meet, each is added in place.
template <class T>
void add_chosen(const ChosenJob& job, int64_t image) {
  const Windows& windows = job.windows;
  const int64_t inner = windows.inner;
  const auto limit = static_cast<uint64_t>(windows.results());
  const int64_t count = windows.sources() * inner;
  const T* const grad = static_cast<const T*>(job.grad) + image * count;
  const int64_t* const pixels = job.pixels + image * count;
  T* const out = static_cast<T*>(job.out) + image * limit * inner;
  // Pixels are cleared just before their terms come, so that those find them in the cache.
  const uint64_t ahead = ceil_div(kBandBytes / 16, inner * sizeof(T));
  uint64_t cleared = 0;
  const auto clear_to = [&](uint64_t end) {
    std::fill(out + cleared * inner, out + end * inner, T(0));
    cleared = end;
  };
  for (int64_t i = 0, element = 0; i < count;
       ++i, element = element + 1 == inner ? 0 : element + 1) {
    const uint64_t pixel = pixels[i];
    if (pixel >= cleared) [[unlikely]] {
      if (pixel >= limit) continue;
      clear_to(std::min(pixel + ahead, limit));
    }
    T& slot = out[pixel * inner + element];
    slot = numerics::canonical(slot + grad[i]);
  }
  clear_to(limit);
}

// Otherwise each element of the pixels has its turn, with a running sum for every pixel.
template <class T>
void add_many_chosen(const ChosenJob& job, int64_t line, std::span<numerics::RunningDot<T>> dots) {
  const int64_t inner = job.windows.inner;
  const int64_t count = job.windows.sources();
  std::ranges::uninitialized_default_construct(dots);
  for (int64_t i = 0, at = line / inner * count * inner + line % inner; i < count;
       ++i, at += inner) {
    const uint64_t pixel = job.pixels[at];
    if (pixel < dots.size()) dots[pixel].add(static_cast<const T*>(job.grad)[at]);
  }
  T* const out = static_cast<T*>(job.out) + line / inner * dots.size() * inner + line % inner;
  for (size_t i = 0; i < dots.size(); ++i) out[i * inner] = numerics::canonical(dots[i].result());
}

}  // namespace

void run(Context& context, const WindowJob& job) {
  if (job.rule != WindowRule::kCopy) {
    return visit_floating(job.dtype, [&]<class T>(T) { reduce<T>(context, job); });
  }
  const Windows& windows = job.windows;
  const int64_t count = windows.axes[2].results;
  visit_word(size_of(job.dtype), [&]<class Word>(Word) {
    parallel_items(context, windows.outer * windows.results() / count, count * windows.inner,
                   kTermsPerTask, 1,
                   [&](Range rows) { copy_rows<Word>(context.isa(), job, rows); });
  });
}

void run(Context& context, const ChosenJob& job) {
  const Windows& windows = job.windows;
  const bool is_one_leaf = largest_window(windows) <= numerics::kLeaf;
  const int64_t items = windows.outer * (is_one_leaf ? 1 : windows.inner);
  const int64_t pixels = windows.results();
  const int tasks =
      count_tasks(static_cast<int>(smaller(context.threads(), items)),
                  static_cast<double>(windows.outer * windows.inner * pixels), kTermsPerTask);
  Scratch scratch(context, Device::cpu());
  visit_floating(job.dtype, [&]<class T>(T) {
    auto* const dots = scratch.take<numerics::RunningDot<T>>(is_one_leaf ? 0 : tasks * pixels);
    parallel(context, tasks, [&](int task) {
      const Range mine = piece(items, tasks, task);
      for (int64_t item = mine.begin; item < mine.end; ++item) {
        is_one_leaf ? add_chosen<T>(job, item)
                    : add_many_chosen(job, item, std::span(dots + task * pixels, pixels));
      }
    });
  });
}

}  // namespace samebits::cpu
