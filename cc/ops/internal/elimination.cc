// Triangular solves, Cholesky and LU, a leaf of rows or columns at a time after a matrix product,
// and LDLᵀ.
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/stacks.h"

namespace samebits {
namespace {

using numerics::Diagonal;
using numerics::kGroup;
using numerics::kLeaf;

Range leaf_from(int64_t start, int64_t size) { return {start, smaller(size, start + kLeaf)}; }

// The earlier leaves of some dot products, as numerics::Earlier has them.
class Sums {
 public:
  // For dot products of at most `depth` terms, and at most `width` of them in each of kLeaf rows.
  Sums(Call& call, int64_t count, int64_t depth, int64_t width)
      : call_(call),
        count_(count),
        room_(spaced(call, count * ((depth > kLeaf) + (depth > kGroup + kLeaf)), kLeaf, width)) {}

  // Takes those of the product of two stacks.
  void multiply(const TensorView& a, const TensorView& b) {
    const int64_t depth = a.size(2);
    const int64_t grouped = depth - depth % kGroup;
    const int64_t stride = room_.stride(1);
    levels_ = 0;
    rows_ = a.size(1);
    const TensorView all(room_.data, room_.dtype, {2 * count_, rows_, b.size(2)},
                         {rows_ * stride, stride, 1}, room_.device);
    for (const Range terms : {Range{grouped, depth}, Range{0, grouped}}) {
      if (terms.size() == 0) continue;
      multiply_stacks(call_, a.narrow(2, terms.begin, terms.size()),
                      b.narrow(1, terms.begin, terms.size()),
                      all.narrow(0, count_ * levels_++, count_));
    }
  }

  template <class T>
  numerics::Earlier<T> from(int64_t column) const {
    const int64_t stride = room_.stride(1);
    return {{static_cast<T*>(room_.data) + column, rows_ * stride, stride}, count_, levels_};
  }

 private:
  Call& call_;
  int64_t count_;
  TensorView room_;
  int64_t rows_ = 0;
  int levels_ = 0;
};

// The rows of x that go with one block on the diagonal. Their sums start at column `first`.
void substitute(Call& call, const TensorView& block, Diagonal use, const TensorView& x,
                const Sums& sums, int64_t first = 0) {
  const int64_t size = x.size(1);
  run_step(call, {x.size(0), size * size, x.size(2)}, [&]<class T>(T) {
    return numerics::Substitute<T>{as(block), as(diagonal_of(block)), use, as(x),
                                   size,      sums.from<T>(first)};
  });
}

void exchange(Call& call, const TensorView& x, const TensorView& pivots, Range rows,
              bool backwards = false) {
  run_step(call, {x.size(0), rows.size(), x.size(2)}, [&]<class T>(T) {
    return numerics::ExchangeRows<T>{as(x), x.size(1), as(pivots), rows.begin, rows.end, backwards};
  });
}

Tensor solve_triangular(Context& context, View triangle, View input, bool upper, bool unit) {
  Call call(context, "_solve_triangular");
  const TensorView a = square_matrices(call, "A", triangle);
  const TensorView b = matrices(call, "B", input);
  const int64_t size = a.size(-1);
  const int64_t width = b.size(-1);
  call.check_shape("B", b, batched(a, {size, width}));
  Tensor result = by_columns(call, b, size, width);
  if (result.numel() == 0) return result;

  // Backwards, an upper triangle is a lower one, and its unknowns come in the order of its terms.
  const auto in_order = [&](const TensorView& view, int dim) {
    return upper ? flipped(view, dim) : view;
  };
  const TensorView t = in_order(in_order(stacked(call, a), 1), 2);
  const TensorView x = spaced(call, t.size(0), size, width);
  call.copy(stacked(call, b), in_order(x, 1));
  Sums sums(call, t.size(0), size, width);
  // The product is slow on elements that run backwards, so it gets a copy of those.
  const int64_t copied = upper && size > kLeaf ? t.size(0) : 0;
  const TensorView room = a.stride(-2) == 1 ? turned(spaced(call, copied, size, kLeaf))
                                            : spaced(call, copied, kLeaf, size);
  for (int64_t start = 0; start < size; start += kLeaf) {
    const Range rows = leaf_from(start, size);
    const TensorView band = part(t, rows, {0, start});
    const TensorView factors = copied > 0 ? part(room, {0, rows.size()}, {0, start}) : band;
    if (copied > 0) call.copy(band, factors);
    sums.multiply(factors, x.narrow(1, 0, start));
    substitute(call, part(t, rows, rows), unit ? Diagonal::kIsOne : Diagonal::kDivides,
               part(x, rows, {0, width}), sums);
  }
  call.copy(in_order(x, 1), stacked(call, result));
  return result;
}

// It reads the lower triangle, which is the upper one of the result's columns.
Values cholesky(Context& context, View input) {
  Call call(context, "_cholesky");
  const TensorView a = square_matrices(call, "A", input);
  const int64_t size = a.size(-1);
  Tensor result = by_columns(call, a, size, size);
  Tensor info = cleared_info(call, a);
  call.copy(a, result);
  const TensorView u = turned(stacked(call, result));
  Sums sums(call, u.size(0), size, size);
  for (int64_t start = 0; start < size; start += kLeaf) {
    const Range rows = leaf_from(start, size);
    const int64_t count = rows.size();
    sums.multiply(turned(part(u, {0, start}, rows)), part(u, {0, start}, {start, size}));
    const TensorView block = part(u, rows, rows);
    run_step(call, {u.size(0), count * count * count}, [&]<class T>(T) {
      return numerics::CholeskyBlock<T>{as(block), start, count, sums.from<T>(0), as(info)};
    });
    substitute(call, turned(block), Diagonal::kDivides, part(u, rows, {rows.end, size}), sums,
               count);
  }
  return pack(std::move(result), std::move(info));
}

Values lu(Context& context, View input, bool pivoting) {
  Call call(context, "_lu");
  const TensorView a = matrices(call, "A", input);
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t size = smaller(m, n);
  Tensor result = by_columns(call, a, m, n);
  Tensor pivots = call.empty(batched(a, {size}), DType::kInt32);
  Tensor info = cleared_info(call, a);
  const int64_t count = info.numel();
  const TensorView chosen = pivots.reshape({count, 1, size});

  // Rows are exchanged where they are contiguous, and a panel is factored where its columns are.
  const TensorView x = spaced(call, count, m, n);
  call.copy(stacked(call, a), x);
  const TensorView room = spaced(call, count, smaller(size, kLeaf), m);
  const TensorView upper = spaced(call, count, room.size(1), room.size(1));
  Sums sums(call, count, size, larger(m, n));
  for (int64_t start = 0; start < size; start += kLeaf) {
    const Range own = leaf_from(start, size);
    const Range before = {0, start};
    const Range below = {start, m};
    const Range beyond = {own.end, n};
    const TensorView panel = part(room, {0, own.size()}, {0, below.size()});
    call.copy(turned(part(x, below, own)), panel);
    sums.multiply(turned(part(x, before, own)), turned(part(x, below, before)));
    run_step(call, {count, own.size() * own.size() * below.size()}, [&]<class T>(T) {
      return numerics::LuPanel<T>{
          as(panel),    as(upper), start,           own.size(),
          below.size(), pivoting,  sums.from<T>(0), as(part(chosen, {0, 1}, own)),
          as(info)};
    });
    call.copy(panel, turned(part(x, below, own)));
    for (const Range columns : {before, beyond})
      exchange(call, part(x, {0, m}, columns), chosen, own);
    sums.multiply(part(x, own, before), part(x, before, beyond));
    substitute(call, part(x, own, own), Diagonal::kIsOne, part(x, own, beyond), sums);
  }
  call.copy(x, stacked(call, result));
  return pack(std::move(result), std::move(pivots), std::move(info));
}

TensorView stacked_pivots(Call& call, const TensorView& pivots, const Dims& shape) {
  SAMEBITS_CHECK_AS(kType, pivots.dtype == DType::kInt32, call.name(),
                    ": pivots must be int32, got ", pivots.dtype);
  call.check_shape("pivots", pivots, shape);
  return stacked(call, call.operand("pivots", pivots).unsqueeze(-2));
}

Tensor exchange_rows(Context& context, View input, View pivots, bool backwards) {
  Call call(context, "_exchange_rows");
  const TensorView x = matrices(call, "input", input);
  const int64_t count = smaller(pivots.rank() > 0 ? pivots.size(-1) : 0, x.size(-2));
  const TensorView chosen = stacked_pivots(call, pivots, batched(x, {count}));
  Tensor result = call.empty(x.shape);
  call.copy(x, result);
  exchange(call, stacked(call, result), chosen, {0, count}, backwards);
  return result;
}

// It reads the lower triangle.
Values ldl(Context& context, View input) {
  Call call(context, "_ldl");
  const TensorView a = square_matrices(call, "A", input);
  const int64_t size = a.size(-1);
  Tensor result = by_columns(call, a, size, size);
  Tensor pivots = call.empty(batched(a, {size}), DType::kInt32);
  Tensor info = cleared_info(call, a);
  call.copy(a, result);
  run_step(call, {info.numel(), size * size * size}, [&]<class T>(T) {
    return numerics::Ldl<T>{as(turned(stacked(call, result))), size,
                            as(call.scratch({info.numel(), 2, size})), as(pivots), as(info)};
  });
  return pack(std::move(result), std::move(pivots), std::move(info));
}

Tensor ldl_solve(Context& context, View factors, View pivots, View input) {
  Call call(context, "_ldl_solve");
  const TensorView a = square_matrices(call, "LD", factors);
  const TensorView b = matrices(call, "B", input);
  const int64_t size = a.size(-1);
  call.check_shape("B", b, batched(a, {size, b.size(-1)}));
  const TensorView chosen = stacked_pivots(call, pivots, batched(a, {size}));
  Tensor result = by_columns(call, b, size, b.size(-1));
  call.copy(b, result);
  run_step(call, {chosen.size(0), size * size, b.size(-1)}, [&]<class T>(T) {
    return numerics::LdlSolve<T>{as(with_contiguous_rows(call, turned(a))), as(chosen), size,
                                 as(turned(stacked(call, result)))};
  });
  return result;
}

}  // namespace

void declare_elimination(Primitives& all) {
  all.declare({"_solve_triangular(Tensor triangle, Tensor input, bool upper, bool unit) -> Tensor",
               "new(input.mT).mT"},
              solve_triangular);
  all.declare({"_cholesky(Tensor input) -> (Tensor, Tensor)",
               "new(input).mT, new(input, input.shape[:-2], 'int32')"},
              cholesky);
  all.declare({"_lu(Tensor input, bool pivoting) -> (Tensor, Tensor, Tensor)",
               "*batch, m, n = input.shape; new(input.mT).mT, "
               "new(input, (*batch, min(m, n)), 'int32'), new(input, batch, 'int32')"},
              lu);
  all.declare(
      {"_exchange_rows(Tensor input, Tensor pivots, bool backwards) -> Tensor", "new(input)"},
      exchange_rows);
  all.declare({"_ldl(Tensor input) -> (Tensor, Tensor, Tensor)",
               "new(input).mT, new(input, input.shape[:-1], 'int32'), "
               "new(input, input.shape[:-2], 'int32')"},
              ldl);
  all.declare(
      {"_ldl_solve(Tensor factors, Tensor pivots, Tensor input) -> Tensor", "new(input.mT).mT"},
      ldl_solve);
}

}  // namespace samebits
