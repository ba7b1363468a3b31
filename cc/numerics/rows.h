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

// A row less its mean, times 1 / sqrt(variance + eps). The variance takes a second pass, which
// keeps its digits where the mean is large.
template <class T>
struct Normalized {
  // `means` and `scales`, if not null, hold what an earlier pass found for each row.
  template <class Row>
  SAMEBITS_INLINE Normalized(const Row& row, const T* input, T eps, const T* means = nullptr,
                             const T* scales = nullptr)
      : x(input + row.offset), count(static_cast<T>(row.size)) {
    if (means != nullptr) {
      mean = means[row.index];
      scale = scales[row.index];
      return;
    }
    mean = row.sum([&](auto at) { return at.load(x); }) / count;
    const T squares = row.sum([&](auto at) {
      const auto centred = at.load(x) - at(mean);
      return centred * centred;
    });
    scale = T{1} / sqrt(squares / count + eps);
  }

  template <class At>
  SAMEBITS_INLINE auto operator()(At at) const {
    return (at.load(x) - at(mean)) * at(scale);
  }

  const T* x;
  T count;
  T mean = 0;
  T scale = 0;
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
    const Normalized<T> n(row, input, eps, means, scales);
    const T* const g = grad + row.offset;
    T* const dx = out + row.offset;
    const auto h = [&](auto at) { return at.load(g) * load_or_one(at, weight); };
    const T level = row.sum(h) / n.count;
    const T slope = row.sum([&](auto at) { return h(at) * n(at); }) / n.count;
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
