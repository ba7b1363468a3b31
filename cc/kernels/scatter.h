// Writing at indices, with one order for the terms that meet.
//
// A line is a stretch of the source along the indexed dim. Each of its terms goes to the slot that
// its index names, among those elements of `out` that share the line's other coordinates.
#pragma once

#include <cstdint>

#include "samebits/core/tensor.h"
#include "samebits/kernels/job.h"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/memory.h"
#include "samebits/kernels/move.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/arithmetic.h"
#include "samebits/numerics/dot.h"

namespace samebits {

// What becomes of a slot that terms meet in. Any other slot keeps every bit.
struct ScatterRule {
  enum Reduce : uint8_t {
    kLast,  // The last term stays. For any dtype.
    kSum,   // For float32, float64, integers and bool.
    kMean,  // This and the rest are for float32 and float64.
    kMax,   // NaN wins, and a zero is +0.
    kMin,
    kProduct,  // The slot's own value, which must count, times each term in turn.
  };

  // Whether the terms are added as a dot product with ones, and `settle` takes their total.
  // Otherwise they are joined one by one.
  SAMEBITS_INLINE bool rounds() const {
    return reduce == kMean ||
           (reduce == kSum && (dtype == DType::kFloat32 || dtype == DType::kFloat64));
  }

  // The new value of a slot, which self() reads. Only a mean is divided.
  template <class V, class Self>
  SAMEBITS_INLINE V settle(const Self& self, V total, V divisor) const {
    if (include_self) total = self() + total;
    return numerics::canonical(reduce == kMean ? total / divisor : total);
  }

  template <class T>
  SAMEBITS_INLINE T divisor(int64_t terms) const {
    return static_cast<T>(larger(terms + (include_self ? 1 : 0), 1));
  }

  // Calls function(T{}, join), where join(slot, term) is a slot's next value. Without
  // `include_self`, a slot starts as one of its terms, which leaves a maximum as it is.
  template <class Function>
  SAMEBITS_INLINE void visit_join(const Function& function) const {
    const auto last = [](auto /*slot*/, auto term) { return term; };
    const auto plus = []<class T>(T slot, T term) { return static_cast<T>(slot + term); };
    const auto extreme = [sign = reduce == kMax ? 1 : -1]<class T>(T slot, T term) {
      const auto s = static_cast<T>(sign);
      return numerics::canonical(numerics::Maximum::apply(slot * s, term * s) * s + T(0));
    };
    const auto times = [](auto slot, auto term) { return numerics::canonical(slot * term); };
    const auto either = [](uint8_t slot, uint8_t term) -> uint8_t { return slot | term; };
    const auto word = [&](auto zero) {
      reduce == kLast ? function(zero, last) : function(zero, plus);
    };
    if (reduce == kMax || reduce == kMin) {
      return dtype == DType::kFloat32 ? function(float{}, extreme) : function(double{}, extreme);
    }
    if (reduce == kProduct) {
      return dtype == DType::kFloat32 ? function(float{}, times) : function(double{}, times);
    }
    if (reduce == kSum && dtype == DType::kBool) return function(uint8_t{}, either);
    if (bytes == 1) return word(uint8_t{});
    if (bytes == 2) return word(uint16_t{});
    if (bytes == 4) return word(uint32_t{});
    if (bytes == 8) return word(uint64_t{});
    function(Word128{}, last);
  }

  DType dtype;
  Reduce reduce;
  bool include_self;  // Whether the slot's own value counts. It does in a sum of integers.
  double scale = 1;   // Multiplies each term first, if the rule rounds.
  int64_t bytes = size_of(dtype);
};

// Offsets into the three tensors, or the strides of one dim in them.
struct ScatterSteps {
  int64_t index = 0;
  int64_t source = 0;
  int64_t out = 0;
};

struct ScatterAxis : ScatterSteps {
  int64_t size = 1;
};

// Some dims, innermost first, merged where all three tensors allow.
struct ScatterAxes {
  void push(const ScatterAxis& axis);

  SAMEBITS_INLINE ScatterSteps locate(int64_t position) const {
    ScatterSteps at;
    for (int i = 0; position > 0; ++i) {
      const int64_t rest = i + 1 < rank ? position / axes[i].size : 0;
      const int64_t step = position - rest * axes[i].size;
      at = {at.index + step * axes[i].index, at.source + step * axes[i].source,
            at.out + step * axes[i].out};
      position = rest;
    }
    return at;
  }

  int64_t count = 1;
  int rank = 0;
  ScatterAxis axes[kMaxRank];
};

struct ScatterJob {
  // The lines run along `dim` of the source. In `out`, the `span` dims from there on take its place
  // and hold the slots, in row-major order. The int64 indices have the source's shape.
  ScatterJob(const ScatterRule& rule, const TensorView& indices, const TensorView& from,
             const TensorView& to, int dim, int span);

  ScatterRule rule;
  const int64_t* index;
  const void* source;
  void* out;
  ScatterAxis terms;  // Along a line.
  ScatterAxis inner;  // The lines that are best walked side by side.
  ScatterAxes outer;  // The other lines.
  Layout slots;
  int64_t slot_count;

  // For a rule that rounds and leaves the slot's own value out: a slot without terms becomes zero,
  // and a term with a negative index is skipped.
  bool fills = false;
};
SAMEBITS_DECLARE_JOB(ScatterJob);

// A job with its terms sorted by slot. Run i has the terms at the offsets order[starts[i]] to
// order[starts[i + 1] - 1], and the slot at places[i]. Lines that share their indices share their
// runs, and are left in `inner` and `outer`.
struct ScatterPlan {
  // With no runs yet. `lines` becomes those that have indices of their own.
  ScatterPlan(const ScatterJob& job, ScatterAxes& lines);

  static ScatterPlan on_cpu(Scratch& scratch, const ScatterJob& job);

  // Settles the slots of a run that `at` stands for, for an `at` as in numerics/rows.h. The
  // pointers are to the start of a line.
  template <class T, class At>
  SAMEBITS_INLINE void add(int64_t run, const T* from, T* to, At at) const {
    using V = typename At::V;
    const int64_t* const mine = order + starts[run];
    const int64_t count = starts[run + 1] - starts[run];
    const V scale(static_cast<T>(rule.scale));
    const auto leaves = static_cast<int>(ceil_div(count, numerics::kLeaf));
    const V total = numerics::add_leaves<V>(leaves, [&](int64_t leaf) {
      const int64_t end = smaller(count, (leaf + 1) * numerics::kLeaf);
      V sum(0);
      for (int64_t i = leaf * numerics::kLeaf; i < end; ++i) {
        sum = sum + at.load(from + mine[i]) * scale;
      }
      return sum;
    });
    T* const slot = to + places[run];
    at.store(rule.settle([&] { return at.load(slot); }, total, V(rule.divisor<T>(count))), slot);
  }

  ScatterRule rule;
  const void* source;
  void* out;
  int64_t runs = 0;
  const int64_t* starts;
  const int64_t* order;
  const int64_t* places;
  ScatterAxis inner;
  ScatterAxes outer;
};

}  // namespace samebits
