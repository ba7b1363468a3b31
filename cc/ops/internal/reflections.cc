// QR, and products with its Q.
#include "samebits/ops/internal/reflections.h"

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/stacks.h"

namespace samebits {
namespace {

using numerics::kReflections;

Range panel_from(int64_t start, int64_t size) {
  return {start, smaller(size, start + kReflections)};
}

// Applies a panel of reflections at a time, in three matrix products. Reflection j takes y(j) ·
// v(j) from a column x, where y(j) = scale(j) · (v(j) · x - the dot product of v(j) · v(i) with
// y(i), over the reflections i before it).
class Reflector {
 public:
  // For at most `size` reflections of a stack no larger than x.
  Reflector(Call& call, int64_t size, const TensorView& x)
      : call_(call),
        most_(smaller(size, kReflections)),
        vectors_(call.scratch({x.size(0) * most_ * x.size(2)})),
        overlaps_(call.scratch({x.size(0) * most_ * most_})),
        weights_(call.scratch({x.size(0) * most_ * x.size(1)})),
        change_(call.scratch({x.size(0) * smaller(x.size(1), kBand) * x.size(2)})) {}

  // The reflections `own` of those that are stored, on the columns of x from `first` on.
  void apply(const TensorView& stored, const TensorView& scales, Range own, bool backwards,
             const TensorView& x, int64_t first) const {
    const int64_t size = own.size();
    const Range below = {own.begin, x.size(2)};
    const int64_t height = below.size();
    const int64_t width = x.size(1) - first;
    const int64_t count = x.size(0);
    if (width <= 0) return;
    const auto shaped = [&](const TensorView& room, int64_t rows, int64_t columns) {
      return TensorView(room.data, room.dtype, {count, rows, columns}, room.device);
    };
    const TensorView v = shaped(vectors_, size, height);
    run_step(call_, {count, size, height}, [&]<class T>(T) {
      return numerics::SpellOut<T>{as(part(stored, own, below)), as(v), size, backwards};
    });
    const TensorView overlaps = shaped(overlaps_, size, size);
    const TensorView y = shaped(weights_, size, width);
    multiply_stacks(call_, v, turned(v), overlaps);
    multiply_stacks(call_, v, turned(part(x, {first, x.size(1)}, below)), y);
    const TensorView factors = part(scales, {0, 1}, own);
    run_step(call_, {count, size * size, width}, [&]<class T>(T) {
      return numerics::Substitute<T>{as(overlaps),
                                     as(backwards ? flipped(factors, 2) : factors),
                                     numerics::Diagonal::kMultiplies,
                                     as(y),
                                     size,
                                     {}};
    });
    for (int64_t done = 0; done < width; done += kBand) {
      const int64_t some = smaller(kBand, width - done);
      const TensorView change = shaped(change_, some, height);
      const TensorView target = part(x, {first + done, first + done + some}, below);
      multiply_stacks(call_, turned(y.narrow(2, done, some)), v, change);
      map_into<numerics::Subtract>(call_, target, target, change);
    }
  }

 private:
  // How many columns change at a time, which bounds the memory. No result depends on it.
  static constexpr int64_t kBand = 1024;

  Call& call_;
  int64_t most_;
  TensorView vectors_;
  TensorView overlaps_;
  TensorView weights_;
  TensorView change_;
};

Values qr(Context& context, View input) {
  Call call(context, "_qr");
  const TensorView a = matrices(call, "A", input);
  Tensor result = by_columns(call, a, a.size(-2), a.size(-1));
  Tensor scales = call.empty(batched(a, {smaller(a.size(-2), a.size(-1))}));
  call.copy(a, result);
  factor_qr(call, turned(stacked(call, result)), stacked(call, scales.unsqueeze(-2)));
  return pack(std::move(result), std::move(scales));
}

Tensor reflect(Context& context, View reflections, View scales, View input, bool transposed,
               bool is_upper) {
  Call call(context, "_reflect");
  const TensorView a = matrices(call, "reflections", reflections);
  const TensorView x = matrices(call, "input", input);
  call.check_shape("input", x, batched(a, {a.size(-2), x.size(-1)}));
  const int64_t size =
      smaller(scales.rank() > 0 ? scales.size(-1) : 0, smaller(a.size(-2), a.size(-1)));
  const TensorView factors = call.floating("tau", scales, batched(a, {size}));
  Tensor result = by_columns(call, x, x.size(-2), x.size(-1));
  call.copy(x, result);
  multiply_by_q(call, with_contiguous_rows(call, turned(a.narrow(-1, 0, size))),
                stacked(call, factors.unsqueeze(-2)), turned(stacked(call, result)), transposed,
                is_upper);
  return result;
}

}  // namespace

void factor_qr(Call& call, const TensorView& a, const TensorView& scales) {
  const int64_t size = scales.size(2);
  const Reflector reflector(call, size, a.narrow(1, 0, a.size(1) - panel_from(0, size).end));
  for (int64_t start = 0; start < size; start += kReflections) {
    const Range own = panel_from(start, size);
    const Range below = {start, a.size(2)};
    run_step(call, {a.size(0), own.size() * own.size() * below.size()}, [&]<class T>(T) {
      return numerics::QrPanel<T>{as(part(a, own, below)), own.size(), below.size(),
                                  as(part(scales, {0, 1}, own))};
    });
    reflector.apply(a, scales, own, /*backwards=*/false, a, own.end);
  }
}

void multiply_by_q(Call& call, const TensorView& stored, const TensorView& scales,
                   const TensorView& x, bool transposed, bool is_upper) {
  const int64_t size = scales.size(2);
  const int64_t panels = ceil_div(size, kReflections);
  const Reflector reflector(call, size, x);
  for (int64_t i = 0; i < panels; ++i) {
    const Range own = panel_from((transposed ? i : panels - 1 - i) * kReflections, size);
    reflector.apply(stored, scales, own, !transposed, x, is_upper && !transposed ? own.begin : 0);
  }
}

void declare_reflections(Primitives& all) {
  all.declare({"_qr(Tensor input) -> (Tensor, Tensor)",
               "*batch, m, n = input.shape; new(input.mT).mT, new(input, (*batch, min(m, n)))"},
              qr);
  all.declare({"_reflect(Tensor reflections, Tensor scales, Tensor input, bool transposed, "
               "bool is_upper) -> Tensor",
               "new(input.mT).mT"},
              reflect);
}

}  // namespace samebits
