#include "samebits/cpu/simd/sample.h"

#include <cstring>

#include "samebits/cpu/simd/vec.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// So many points of an image go through each channel together, which keeps to few cache lines.
constexpr int kBlock = 128;

template <class T, int kDims, int kTaps>
struct Block {
  // With a `sloped` dim, the weights are those of the derivative by that dim's coordinate.
  [[gnu::flatten, gnu::noinline]] void locate(const SampleJob& job, const int64_t* job_strides,
                                              int sloped = -1) {
    T pixels[kDims][kTaps][kBlock];
    T weights[kDims][kTaps][kBlock];
    int64_t strides[kDims];
    const int64_t points = count;
    for (int dim = 0; dim < kDims; ++dim) {
      strides[dim] = job_strides[dim];
      T grid[kBlock] = {};
      const T* const from = static_cast<const T*>(job.grid) + first * kDims + kDims - 1 - dim;
      for (int64_t i = 0; i < points; ++i) grid[i] = from[i * kDims];
      const auto axis = job.axis<Vec<T>>(dim);
      for (int64_t i = 0; i < points; i += kLanes<T>) {
        axis.template for_each_tap<kTaps>(Vec<T>::load(grid + i), dim == sloped,
                                          [&](int k, Vec<T> pixel, Vec<T> weight) {
                                            pixel.store(pixels[dim][k] + i);
                                            weight.store(weights[dim][k] + i);
                                          });
      }
    }
    for (int64_t i = 0; i < points; ++i) {
      stencils[i].join(
          strides, [&](int dim, int k) { return pixels[dim][k][i]; },
          [&](int dim, int k) { return weights[dim][k][i]; });
    }
  }

  // Where its points start in a channel of `out` or of `grad`.
  SAMEBITS_INLINE int64_t start(const SampleJob& job, int64_t channel) const {
    return (image * job.channels + channel) * job.points + first - image * job.points;
  }

  int64_t image;
  int64_t first;  // Which counts through all images.
  int64_t count;
  Stencil<T, kDims, kTaps> stencils[kBlock];
};

template <class T, int kDims, int kTaps, class Function>
SAMEBITS_INLINE void for_each_block(const SampleJob& job, Range points, const Function& function) {
  Block<T, kDims, kTaps> block;
  for (block.first = points.begin; block.first < points.end; block.first += block.count) {
    block.image = block.first / job.points;
    block.count =
        smaller(smaller(points.end, (block.image + 1) * job.points) - block.first, kBlock);
    function(block);
  }
}

// The job is a copy, which the compiler knows that the stores cannot change.
template <class T, int kDims, int kTaps>
[[gnu::noinline]] void sample_points(const SampleJob job, Range points) {
  for_each_block<T, kDims, kTaps>(job, points, [&](auto& block) {
    const int64_t count = block.count;
    const auto read = [&](int sloped, const auto& use) {
      block.locate(job, job.strides, sloped);
      for (int64_t channel = 0; channel < job.channels; ++channel) {
        const T* const plane = static_cast<const T*>(job.input) + block.image * job.image_stride +
                               channel * job.channel_stride;
        const int64_t start = block.start(job, channel);
        for (int64_t i = 0; i < count; ++i) use(i, start + i, block.stencils[i].read(plane));
      }
    };
    if (job.out != nullptr) {
      read(-1, [&](int64_t /*i*/, int64_t at, T value) { static_cast<T*>(job.out)[at] = value; });
    }
    for (int dim = 0; job.grad_grid != nullptr && dim < kDims; ++dim) {
      numerics::RunningDot<T> dots[kBlock];
      if constexpr (kTaps > 1) {
        read(dim, [&](int64_t i, int64_t at, T slope) {
          dots[i].add(static_cast<const T*>(job.grad)[at], slope);
        });
      }
      T* const to = static_cast<T*>(job.grad_grid) + block.first * kDims + kDims - 1 - dim;
      for (int64_t i = 0; i < count; ++i) to[i * kDims] = numerics::canonical(dots[i].result());
    }
  });
}

// Terms are added in place. The few that end a leaf then pass its sum on to their pixel's slot.
template <class T, int kDims, int kTaps>
[[gnu::noinline]] void spread_image(const SampleJob job, int64_t image, Range channels,
                                    PixelTerms* terms, T* sums) {
  constexpr int kCorners = Stencil<T, kDims, kTaps>::kCorners;
  T* const out =
      static_cast<T*>(job.grad_input) + (image * job.channels + channels.begin) * job.pixels;
  std::memset(out, 0, channels.size() * job.pixels * sizeof(T));
  std::memset(terms, 0, job.pixels * sizeof(PixelTerms));
  uint32_t slots = 0;
  // The sum of the last group's earlier leaves, and then that of the earlier groups.
  const auto sums_of = [&](int64_t pixel, int64_t channel) {
    return sums + 2 * ((terms[pixel].slot - 1) * channels.size() + channel);
  };
  const Range points = {image * job.points, (image + 1) * job.points};
  for_each_block<T, kDims, kTaps>(job, points, [&](auto& block) {
    block.locate(job, job.steps);
    const int64_t count = block.count;
    uint32_t ends[kBlock] = {};  // For each corner, a bit if it ends a leaf, and one for a group.
    for (int64_t i = 0; i < count; ++i) {
      for (int k = 0; k < kCorners; ++k) {
        if (block.stencils[i].is_outside(k)) continue;
        PixelTerms& met = terms[block.stencils[i].offsets[k]];
        if (++met.count % numerics::kLeaf != 0) continue;
        ends[i] |= (met.count % numerics::kGroup == 0 ? 3U : 1U) << 2 * k;
        if (met.slot != 0) continue;
        met.slot = ++slots;
        std::memset(sums_of(&met - terms, 0), 0, 2 * channels.size() * sizeof(T));
      }
    }
    for (int64_t channel = 0; channel < channels.size(); ++channel) {
      T* const plane = out + channel * job.pixels;
      const T* const grad =
          static_cast<const T*>(job.grad) + block.start(job, channels.begin + channel);
      for (int64_t i = 0; i < count; ++i) {
        const auto& stencil = block.stencils[i];
        const T given = grad[i];
        if ((stencil.outside | ends[i]) == 0) {
          for (int k = 0; k < kCorners; ++k)
            plane[stencil.offsets[k]] += given * stencil.weights[k];
          continue;
        }
        for (int k = 0; k < kCorners; ++k) {
          if (stencil.is_outside(k)) continue;
          T& leaf = plane[stencil.offsets[k]];
          leaf += given * stencil.weights[k];
          if ((ends[i] >> 2 * k & 1) == 0) continue;
          T* const earlier = sums_of(stencil.offsets[k], channel);
          numerics::end_leaf(leaf, earlier[0], earlier[1], (ends[i] >> 2 * k & 2) != 0);
        }
      }
    }
  });
  for (int64_t pixel = 0; slots > 0 && pixel < job.pixels; ++pixel) {
    for (int64_t channel = 0; terms[pixel].slot != 0 && channel < channels.size(); ++channel) {
      T& leaf = out[channel * job.pixels + pixel];
      T* const earlier = sums_of(pixel, channel);
      numerics::end_leaf(leaf, earlier[0], earlier[1], /*ends_group=*/true);
      leaf = earlier[1];
    }
  }
  for_each_stretch<T, 1>(channels.size() * job.pixels,
                         [&](auto at) { at.store(numerics::canonical(at.load(out)), out); });
}

}  // namespace

void sample(const SampleJob& job, Range points) {
  visit_stencil(
      job, [&]<class T, int kDims, int kTaps>() { sample_points<T, kDims, kTaps>(job, points); });
}

void spread(const SampleJob& job, int64_t image, Range channels, PixelTerms* terms, void* sums) {
  visit_stencil(job, [&]<class T, int kDims, int kTaps>() {
    spread_image<T, kDims, kTaps>(job, image, channels, terms, static_cast<T*>(sums));
  });
}

}  // namespace samebits::cpu::SAMEBITS_ISA
