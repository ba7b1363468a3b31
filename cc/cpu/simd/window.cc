#include "samebits/cpu/simd/window.h"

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

// The arguments are copies, which the compiler knows that the stores cannot change.
template <WindowRule kRule, class T>
[[gnu::flatten, gnu::noinline]] void reduce(const WindowJob job, const WindowBand<T> band) {
  const WindowAxis& last = job.windows.axes[2];
  for (int64_t pixel = band.pixels.begin; pixel < band.pixels.end;) {
    Window window = job.windows.of(pixel);
    for (int64_t x = pixel % last.results; x < last.results && pixel < band.pixels.end;
         ++x, ++pixel) {
      window.wide = last.spans[x];
      const int64_t offset = (pixel - band.pixels.begin) * band.width;
      const auto body = [&]<class At>(At at) {
        const auto load = [&](int64_t source) {
          return at.load(band.from + (source - band.origin) * band.width);
        };
        if constexpr (kRule == WindowRule::kMax) {
          const auto max = job.largest<typename At::V>(window, load);
          at.store(max.value(), band.to + offset);
          at.store(max.place(), band.places + offset);
        } else {
          at.store(job.add<kRule, typename At::V>(window, load), band.to + offset);
        }
      };
      band.width == 1 ? body(Single<T>()) : for_each_stretch<T, 4>(band.width, body);
    }
  }
}

}  // namespace

template <class T>
void reduce_windows(const WindowJob& job, const WindowBand<T>& band) {
  if (job.rule == WindowRule::kSum) return reduce<WindowRule::kSum>(job, band);
  if (job.rule == WindowRule::kMean) return reduce<WindowRule::kMean>(job, band);
  if (job.rule == WindowRule::kWeighted) return reduce<WindowRule::kWeighted>(job, band);
  reduce<WindowRule::kMax>(job, band);
}

template <class T>
void widen_places(const T* places, int64_t count, int64_t* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = numerics::place_in(places[i]);
}

template void reduce_windows(const WindowJob&, const WindowBand<float>&);
template void reduce_windows(const WindowJob&, const WindowBand<double>&);
template void widen_places(const float*, int64_t, int64_t*);
template void widen_places(const double*, int64_t, int64_t*);

}  // namespace samebits::cpu::SAMEBITS_ISA
