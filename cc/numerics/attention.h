// The rows of scaled dot-product attention, for the walkers of rows.h.
//
// A key is masked if it lies past the causal limit, or if its bias is -inf or the lowest number.
// In a matrix of weights or of their gradients, -0 stands for a masked key and nothing else. Sums
// and products skip it, and count their blocks and leaves from a row's first other element. So
// padding at either end changes no bit, whatever it holds.
//
// Each formula is called with `rows`, which the device supplies:
//
//   rows.span(size, kept)   the shortest Span that holds each j in [0, size) for which kept(j)
//   rows.walker(size)       a walker of rows.h over a row of that size
#pragma once

#include <cstdint>
#include <limits>

#include "samebits/numerics/dot.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/rows.h"

namespace samebits::numerics {

// Both are zero if it is empty.
struct Span {
  int64_t first = 0;
  int64_t size = 0;
};

template <class V>
SAMEBITS_INLINE V unless_skipped(V weight, V value, V otherwise) {
  return select(weight == V(0), select(copysign(V(1), weight) < V(0), otherwise, value), value);
}

template <std::floating_point T>
SAMEBITS_INLINE bool is_skipped(T weight) {
  return std::bit_cast<Bits<T>>(weight) == std::bit_cast<Bits<T>>(-T{0});
}

template <class V>
SAMEBITS_INLINE auto is_masked(V bias) {
  // The next number after the lowest. A NaN masks nothing.
  return bias < constant<V>(-0x1.fffffcp127F, -0x1.ffffffffffffep1023);
}

template <class Rows, class T>
SAMEBITS_INLINE void skip_outside(const Rows& rows, Span span, int64_t size, T* row) {
  const int64_t end = span.first + span.size;
  rows.walker(span.first).each([&](auto at) { at.store(at(-T{0}), row); });
  rows.walker(size - end).each([&](auto at) { at.store(at(-T{0}), row + end); });
}

// Turns `size` products of a query with keys into softmax(product * scale + bias), in place. Only
// the first `visible` take part. `bias` may be null.
template <class Rows, class T>
SAMEBITS_INLINE void attention_weights(const Rows& rows, int64_t size, int64_t visible, T scale,
                                       const T* bias, T* products) {
  const Span span = bias == nullptr
                        ? Span{0, visible}
                        : rows.span(visible, [&](int64_t j) { return !is_masked(bias[j]); });
  skip_outside(rows, span, size, products);
  if (span.size == 0) return;
  const auto row = rows.walker(span.size);
  T* const x = products + span.first;
  const auto bias_at = [&](auto at) {
    return bias != nullptr ? at.load(bias + span.first) : at(T{0});
  };
  const T top = row.largest([&](auto at) {
    const auto score = select(is_masked(bias_at(at)), at(-std::numeric_limits<T>::infinity()),
                              fma(at.load(x), at(scale), bias_at(at)));
    at.store(score, x);
    return score;
  });
  const T factor = T{1} / sum_of_exponentials<true>(row, x, top + T{0}, x);
  row.each([&](auto at) {
    at.store(select(is_masked(bias_at(at)), at(-T{0}), canonical(at.load(x) * at(factor))), x);
  });
}

// Turns the gradients g of a row's weights y into those of its scores, y * (g - sum(g * y)).
template <class Rows, class T>
SAMEBITS_INLINE void attention_score_gradients(const Rows& rows, int64_t size, const T* weights,
                                               T* grads) {
  const Span span = rows.span(size, [&](int64_t j) { return !is_skipped(weights[j]); });
  skip_outside(rows, span, size, grads);
  if (span.size == 0) return;
  const auto row = rows.walker(span.size);
  const T* const y = weights + span.first;
  T* const g = grads + span.first;
  const T total = row.sum(
      [&](auto at) { return unless_skipped(at.load(y), at.load(g) * at.load(y), at(T{0})); });
  row.each([&](auto at) {
    const auto change = at.load(y) * (at.load(g) - at(total)) + at(T{0});  // Never -0.
    at.store(unless_skipped(at.load(y), canonical(change), at(-T{0})), g);
  });
}

// The dot product of weight(0) to weight(size - 1), less the skipped, with as many values.
template <class V, class Weight, class Value>
SAMEBITS_INLINE V dot_skipping(int64_t size, const Weight& weight, const Value& value) {
  int64_t first = 0;
  while (first < size && is_skipped(weight(first))) ++first;
  const auto leaves = static_cast<int>((size - first + kLeaf - 1) / kLeaf);
  return canonical(add_leaves<V>(leaves, [&](int64_t leaf) {
    V sum(0);
    const int64_t start = first + leaf * kLeaf;
    for (int64_t j = start; j < size && j < start + kLeaf; ++j) {
      if (!is_skipped(weight(j))) sum = fma(V(weight(j)), value(j), sum);
    }
    return sum;
  }));
}

}  // namespace samebits::numerics
