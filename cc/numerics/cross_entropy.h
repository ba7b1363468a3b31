// Cross-entropy, as row formulas of the kind in rows.h.
//
// A row's loss is the sum over classes of share(c) * -log_softmax(x)[c]. With C classes,
// share(c) = weight[c] * (confidence * target[c] + spread), for confidence = 1 - label_smoothing
// and spread = label_smoothing / C. A target that is a class index has its own term added last.
// A term whose share is zero is zero, whatever the logits are.
#pragma once

#include <cstdint>

#include "samebits/numerics/rows.h"

namespace samebits::numerics {

// share * loss, for a loss that is not negative, or else the share if it is zero.
template <class V>
SAMEBITS_INLINE V weighted(V share, V loss) {
  return select(share == V(0), share, share * loss);
}

template <class T>
struct Targets {
  template <class Row>
  SAMEBITS_INLINE bool ignores(const Row& row) const {
    return classes != nullptr && classes[row.index] < 0;
  }

  // Whether every class has a share.
  SAMEBITS_INLINE bool are_soft() const { return classes == nullptr || spread > 0; }

  // Apart from that of a class index.
  template <class Row, class At>
  SAMEBITS_INLINE auto share(const Row& row, At at) const {
    if (classes != nullptr) return load_or_one(at, weight) * at(spread);
    const auto target = at.load(probabilities + row.offset);
    return load_or_one(at, weight) * fma(at(confidence), target, at(spread));
  }

  SAMEBITS_INLINE T share_of_class(int64_t target) const {
    return weight != nullptr ? confidence * weight[target] : confidence;
  }

  const int64_t* classes;  // One for each row, and negative to ignore it. Or else null, and
  const T* probabilities;  // this has the input's shape.
  const T* weight;         // Or null.
  T confidence;
  T spread;
};

template <class T>
struct CrossEntropy {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    T loss = 0;
    if (!targets.ignores(row)) {
      const T* const x = input + row.offset;
      const T top = top_of(row, x);
      const T shift = log(sum_of_exponentials<false>(row, x, top, losses));
      if (targets.are_soft()) {
        loss = row.sum([&](auto at) {
          return weighted(targets.share(row, at), at(shift) - (at.load(x) - at(top)));
        });
      }
      if (targets.classes != nullptr) {
        const int64_t target = targets.classes[row.index];
        const T own = targets.share_of_class(target);
        if (own != 0) loss = fma(own, shift - (x[target] - top), loss);
      }
    }
    row.only(0, [&] { losses[row.index] = canonical(loss); });
  }

  const T* input;
  Targets<T> targets;
  T* losses;
};

// dx = g * (softmax(x) * sum of shares - share).
template <class T>
struct CrossEntropyBackward {
  template <class Row>
  SAMEBITS_INLINE void operator()(const Row& row) const {
    const T* const x = input + row.offset;
    T* const dx = out + row.offset;
    if (targets.ignores(row)) return row.each([&](auto at) { at.store(at(T{0}), dx); });

    const T g = grad[row.index * grad_stride];
    const T top = top_of(row, x);
    const T total = sum_of_exponentials<true>(row, x, top, dx);
    const bool soft = targets.are_soft();
    const int64_t target = targets.classes != nullptr ? targets.classes[row.index] : -1;
    const T own = target >= 0 ? targets.share_of_class(target) : T{0};
    const T shares = soft ? row.sum([&](auto at) { return targets.share(row, at); }) + own : own;
    const T scale = g * shares / total;
    const bool is_void = shares == 0 && !(scale == 0);  // The formula would give NaN.
    row.each([&](auto at) {
      const auto wanted = soft ? at(-g) * targets.share(row, at) : at(T{0});
      at.store(is_void ? at(T{0}) : canonical(fma(at.load(dx), at(scale), wanted)), dx);
    });
    if (target >= 0 && !is_void) {
      row.only(target, [&] { dx[target] = canonical(fma(-g, own, dx[target])); });
    }

    if (target_grad == nullptr) return;
    const T shift = log(total);
    row.each([&](auto at) {
      const auto factor = at(g * targets.confidence) * load_or_one(at, targets.weight);
      const auto loss = at(shift) - (at.load(x) - at(top));
      at.store(canonical(weighted(factor, loss)), target_grad + row.offset);
    });
  }

  const T* grad;  // Of each row's loss.
  int64_t grad_stride;
  const T* input;
  Targets<T> targets;
  T* out;
  T* target_grad;  // That of the probabilities, or null.
};

}  // namespace samebits::numerics
