#include "samebits/cpu/simd/window.h"

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// A pixel of one element, which a masked store would take longer to write than its window to read.
template <class T>
struct Single {
  using V = T;
  SAMEBITS_INLINE T load(const T* pixel) const { return *pixel; }
  SAMEBITS_INLINE void store(T x, T* pixel) const { *pixel = x; }
};

// Fetches what is upcoming, in equal parts over the steps of a band.
template <class T>
class Fetcher {
 public:
  SAMEBITS_INLINE Fetcher(const Upcoming<T>& upcoming, int64_t steps)
      : left_(upcoming), each_(ceil_div(ceil_div(upcoming.size, kLine) * upcoming.runs, steps)) {}

  SAMEBITS_INLINE void step() {
    if (left_.runs == 0) return;
    for (int64_t i = 0; i < each_; ++i, at_ += kLine) prefetch<Cache::kL2>(left_.start, run_ + at_);
    if (at_ < left_.size) return;
    at_ = 0;
    run_ += left_.stride;
    --left_.runs;
  }

 private:
  static constexpr int64_t kLine = 64 / sizeof(T);

  Upcoming<T> left_;
  int64_t each_;
  int64_t run_ = 0;
  int64_t at_ = 0;
};

// The arguments are copies, which the compiler knows that the stores cannot change.
template <WindowRule kRule, class T>
[[gnu::flatten, gnu::noinline]] void reduce(const WindowJob job, const WindowBand<T> band) {
  const WindowAxis& last = job.windows.axes[2];
  Fetcher<T> fetcher(band.upcoming, band.pixels.size() * ceil_div(band.width, Vec<T, 4>::kSize));
  for (int64_t pixel = band.pixels.begin; pixel < band.pixels.end;) {
    Window window = job.windows.of(pixel);
    for (int64_t x = pixel % last.results; x < last.results && pixel < band.pixels.end;
         ++x, ++pixel) {
      window.wide = last.spans[x];
      const int64_t offset = (pixel - band.pixels.begin) * band.width;
      T* const places =
          band.places + (kRule == WindowRule::kMax && band.indices == nullptr ? offset : 0);
      const auto body = [&]<class At>(At at) {
        fetcher.step();
        const auto load = [&](int64_t source) {
          return at.load(band.from + (source - band.origin) * band.width);
        };
        if constexpr (kRule == WindowRule::kMax) {
          // GCC would keep a const one in memory.
          auto max = job.largest<typename At::V>(window, load);
          at.store(max.value(), band.to + offset);
          at.store(max.place(), places);
        } else {
          at.store(job.add<kRule, typename At::V>(window, load), band.to + offset);
        }
      };
      band.width == 1 ? body(Single<T>()) : for_each_stretch<T, 4>(band.width, body);
      if (kRule == WindowRule::kMax && band.indices != nullptr) {
        widen_places(places, band.width, band.indices + offset);
      }
    }
  }
}

}  // namespace

template <class T>
void reduce_windows(const WindowJob& job, const WindowBand<T>& band) {
  if (job.rule == WindowRule::kSum) return reduce<WindowRule::kSum>(job, band);
  if (job.rule == WindowRule::kMean) return reduce<WindowRule::kMean>(job, band);
  if (job.rule == WindowRule::kWeighted) return reduce<WindowRule::kWeighted>(job, band);
  if (job.rule == WindowRule::kNested) return reduce<WindowRule::kNested>(job, band);
  reduce<WindowRule::kMax>(job, band);
}

template <class T>
void widen_places(const T* places, int64_t count, int64_t* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = numerics::place_in(places[i]);
}

void copy_pixels(const float* from, const Span* spans, int64_t count, int64_t width, float* to) {
  for (int64_t x = 0; x < count; ++x, to += width) {
    const float* const source = from + spans[x].first * width;
    for_each_stretch<float, 2>(width, [&](auto at) { at.store(at.load(source), to); });
  }
}

template void reduce_windows(const WindowJob&, const WindowBand<float>&);
template void reduce_windows(const WindowJob&, const WindowBand<double>&);
template void widen_places(const float*, int64_t, int64_t*);
template void widen_places(const double*, int64_t, int64_t*);

}  // namespace samebits::cpu::SAMEBITS_ISA
