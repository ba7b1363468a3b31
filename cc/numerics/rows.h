// Formulas that work on a whole row at a time.
//
// Each holds its own arguments, and is called with a walker that the device supplies:
//
//   row.index, row.size   which row this is, and its length, which is not zero
//   row.offset            where it starts in a tensor
//   row.sum(term)         the sum of term(at) over the row, in the order of sum.h
//   row.largest(term)     the largest term, or anything if one is NaN
//   row.each(body)        body(at) for each element
//   row.only(i, body)     body() once, after any store to element i
//
// `at` stands for one element or a vector of them: at.load(row) reads it, at.store(value, row)
// writes it, and at(number) spreads a number to match. A term may store, too.
#pragma once

#include <limits>

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/logarithm.h"
#include "samebits/numerics/sum.h"

namespace samebits::numerics {

// The largest element, with a zero of either sign as +0. It does not matter in a row with a NaN,
// whose sum of exponentials is NaN.
template <class Row, class T>
SAMEBITS_INLINE auto top_of(const Row& row, const T* x) {
  const auto top = row.largest([&](auto at) { return at.load(x); });
  return top + decltype(top)(0);
}

// The sum of e^(x - top). The terms go to `terms` if kKeep.
template <bool kKeep, class Row, class T, class S>
SAMEBITS_INLINE S sum_of_exponentials(const Row& row, const T* x, S top, T* terms) {
  return row.sum([&]<class At>(At at) {
    const auto limit = detail::underflow_limit<typename At::V>();
    const auto term = detail::exp_of_negative(at_least(at.load(x) - at(top), limit));
    if constexpr (kKeep) at.store(term, terms);
    return term;
  });
}

// y = e^(x - top) * (1 / total).
template <class T>
struct Softmax {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const x = input + row.offset;
    T* const y = out + row.offset;
    const auto total = sum_of_exponentials<true>(row, x, top_of(row, x), y);
    const auto scale = decltype(total)(1) / total;
    row.each([&](auto at) { at.store(canonical(at.load(y) * at(scale)), y); });
  }

  const T* input;
  T* out;
};

// y = (x - top) - log(total).
template <class T>
struct LogSoftmax {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const x = input + row.offset;
    T* const y = out + row.offset;
    const auto top = top_of(row, x);
    const auto shift = log(sum_of_exponentials<false>(row, x, top, y));
    row.each([&](auto at) { at.store(canonical((at.load(x) - at(top)) - at(shift)), y); });
  }

  const T* input;
  T* out;
};

// dx = y * (g - sum(g * y)).
template <class T>
struct SoftmaxBackward {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const g = grad + row.offset;
    const T* const y = result + row.offset;
    T* const dx = out + row.offset;
    const auto total = row.sum([&](auto at) { return at.load(g) * at.load(y); });
    row.each([&](auto at) { at.store(canonical(at.load(y) * (at.load(g) - at(total))), dx); });
  }

  const T* grad;
  const T* result;
  T* out;
};

// dx = g - e^y * sum(g), with the last two steps fused.
template <class T>
struct LogSoftmaxBackward {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const g = grad + row.offset;
    const T* const y = result + row.offset;
    T* const dx = out + row.offset;
    const auto minus_total = -row.sum([&](auto at) { return at.load(g); });
    row.each([&](auto at) {
      at.store(canonical(fma(exp(at.load(y)), at(minus_total), at.load(g))), dx);
    });
  }

  const T* grad;
  const T* result;
  T* out;
};

// A power of two that brings a row's squares back into range, if they overflow or if they
// underflow.
template <class T>
SAMEBITS_INLINE T unit_for(bool overflow) {
  return overflow ? constant<T>(0x1p-96F, 0x1p-768) : constant<T>(0x1p96F, 0x1p768);
}

template <class T>
inline constexpr T kSmallestNormal = std::numeric_limits<T>::min();
template <class T>
inline constexpr T kLargestFinite = std::numeric_limits<T>::max();
template <class T>
inline constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

// Turns a row's sum of squares into its 2-norm. Only a row whose squares left the range is read.
template <class T>
struct RootOfSquares {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const x = input + row.offset;
    const T total = totals[row.index];
    T norm = sqrt(total);
    if (total > kLargestFinite<T> || total < static_cast<T>(row.size) * kSmallestNormal<T>) {
      const T unit = unit_for<T>(total > 1);
      const T squares = row.sum([&](auto at) { return SumOfSquares::term(at.load(x) * at(unit)); });
      norm = sqrt(squares) / unit;
    }
    row.only(0, [&] { norms[row.index] = canonical(norm); });
  }

  const T* input;
  const T* totals;
  T* norms;
};

// A row less its mean, times 1 / sqrt(variance + eps). The variance takes a second pass, which
// keeps its digits where the mean is large.
//
// That fails where the mean's rounding error is large beside the deviations, or where a sum leaves
// the range. Such a row is measured again: times a power of two, and with its mean in two parts.
// For any other, the unit is 1 and the offset is -0, which change no bit.
template <class T>
class Normalized {
 public:
  // `means` and `scales`, if not null, hold what an earlier pass found for each row.
  template <class Row>
  SAMEBITS_INLINE Normalized(const Row& row, const T* input, T eps, const T* means = nullptr,
                             const T* scales = nullptr)
      : x_(input + row.offset) {
    if (means != nullptr) {
      mean = means[row.index];
      scale = scales[row.index];
    } else {
      measure(row, eps);
    }
  }

  // Must follow if the moments were given. The result then depends on those two numbers alone, and
  // not on which pass found them.
  template <class Row>
  SAMEBITS_INLINE void start_from_moments(const Row& row) {
    unit_ = abs(scale) < constant<T>(0x1p-64F, 0x1p-512) ? unit_for<T>(/*overflow=*/true) : T{1};
    centre_ = mean * unit_;
    factor_ = scale / unit_;
    offset_ = -T{0};
    if (abs(mean * scale) > kFar) {
      const T drift = mean_deviation(row, unit_, centre_) * factor_;
      if (abs(drift) > kWrong) offset_ = -drift;
    }
  }

  template <class At>
  SAMEBITS_INLINE auto operator()(At at) const {
    return fma(deviation(at, unit_, centre_), at(factor_), at(offset_));
  }

  T mean = 0;
  T scale = 0;

 private:
  // In standard deviations: a mean that is further from zero is checked, and is wrong if it is off
  // by more.
  static constexpr T kFar = 256;
  static constexpr T kWrong = 1024 * kEpsilon<T>;

  SAMEBITS_INLINE static bool is_normal(T number) {
    return number >= kSmallestNormal<T> && number <= kLargestFinite<T>;
  }

  template <class At>
  SAMEBITS_INLINE auto deviation(At at, T unit, T centre) const {
    return fma(at.load(x_), at(unit), at(-centre));
  }

  template <class Row>
  SAMEBITS_INLINE T mean_deviation(const Row& row, T unit, T centre) const {
    return row.sum([&](auto at) { return deviation(at, unit, centre); }) / static_cast<T>(row.size);
  }

  // Both measurements share one loop, since each sum is a long stretch of code.
  template <class Row>
  SAMEBITS_INLINE void measure(const Row& row, T eps) {
    T unit = 1;
    bool in_range = true;
    for (bool again = false;; again = true) {
      // Two passes bring the centre to the number nearest the mean, and a third finds the rest.
      T centre = -T{0};
      T rest = 0;
      for (int pass = 0; pass < (again ? 3 : 1); ++pass) {
        const T drift = mean_deviation(row, unit, centre);
        centre = pass < 2 ? centre + drift : centre;
        rest = pass < 2 ? rest : drift;
      }
      const T squares =
          row.sum([&](auto at) { return SumOfSquares::term(deviation(at, unit, centre)); });
      const T variance = squares / static_cast<T>(row.size) - rest * rest;
      if (again) {
        const T error = abs((centre - mean * unit) + rest);
        const bool is_wrong = in_range ? error > kWrong * sqrt(variance) : variance >= 0;
        if (is_wrong) correct(unit, centre, rest, variance, eps);
        return;
      }

      centre_ = mean = centre;
      factor_ = scale = T{1} / sqrt(variance + eps);
      in_range = is_normal(variance + eps);
      if (in_range && abs(mean) <= kFar * sqrt(variance)) return;
      const bool overflow = !(variance <= kLargestFinite<T>);
      if (overflow || (variance < kSmallestNormal<T> && abs(mean) < kEpsilon<T>)) {
        unit = unit_for<T>(overflow);
      }
    }
  }

  // From the moments of the row times `unit`, whose mean is centre + rest.
  SAMEBITS_INLINE void correct(T unit, T centre, T rest, T variance, T eps) {
    const T total = variance + eps * unit * unit;
    if (is_normal(total)) {
      factor_ = T{1} / sqrt(total);
      scale = factor_ * unit;
    } else {  // The variance is zero, or is nothing beside eps.
      scale = T{1} / sqrt(eps);
      factor_ = scale / at_least(unit, T{1});
    }
    unit_ = unit;
    centre_ = centre;
    offset_ = -rest * factor_;
    mean = centre / unit;
  }

  const T* x_;
  T unit_ = 1;
  T centre_ = 0;
  T factor_ = 0;
  T offset_ = -T{0};
};

// An element of an optional row of factors.
template <class At, class T>
SAMEBITS_INLINE auto load_or_one(At at, const T* factors) {
  return factors != nullptr ? at.load(factors) : at(T{1});
}

// y = normalized * weight + bias, fused.
template <class T>
struct LayerNorm {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const Normalized<T> normalized(row, input, eps);
    T* const y = out + row.offset;
    row.each([&](auto at) {
      const auto shift = bias != nullptr ? at.load(bias) : at(-T{0});
      at.store(canonical(fma(normalized(at), load_or_one(at, weight), shift)), y);
    });
    if (means == nullptr) return;
    row.only(0, [&] {
      means[row.index] = canonical(normalized.mean);
      scales[row.index] = canonical(normalized.scale);
    });
  }

  const T* input;
  const T* weight;  // Or null.
  const T* bias;    // Or null.
  T eps;
  T* out;
  T* means;  // One for each row, and likewise 1 / sqrt(variance + eps). Or both null.
  T* scales;
};

// With h = g * weight and n = normalized: dx = ((h - mean(h)) - n * mean(h * n)) * scale.
template <class T>
struct LayerNormBackward {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    Normalized<T> n(row, input, eps, means, scales);
    n.start_from_moments(row);
    const auto count = static_cast<T>(row.size);
    const T* const g = grad + row.offset;
    T* const dx = out + row.offset;
    const auto h = [&](auto at) { return at.load(g) * load_or_one(at, weight); };
    const T level = row.sum(h) / count;
    const T slope = row.sum([&](auto at) { return h(at) * n(at); }) / count;
    const int64_t lane = row.index / kSumBlock * kSumLanes + row.index % kSumLanes;
    const int64_t place = by_lane ? lane * row.size : row.offset;
    const auto keep = [&](auto at, auto term, T* terms) {
      if (terms != nullptr) at.store(by_lane ? at.load(terms + place) + term : term, terms + place);
    };
    row.each([&](auto at) {
      const auto normalized = n(at);
      const auto change = fma(normalized, at(-slope), h(at) - at(level)) * at(n.scale);
      keep(at, at.load(g) * normalized, weight_terms);
      keep(at, at.load(g), bias_terms);
      at.store(canonical(change), dx);
    });
  }

  const T* grad;
  const T* input;
  const T* weight;  // Or null.
  T eps;
  const T* means;  // As LayerNorm gave them, which makes eps needless. Or both null.
  const T* scales;
  T* out;
  T* weight_terms;  // g * n, whose columns sum to the weight's gradient. Or null.
  T* bias_terms;    // g, likewise.
  bool by_lane;     // Whether each is added onto its row's lane of that sum, rather than stored.
};

}  // namespace samebits::numerics
