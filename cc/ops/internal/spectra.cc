// Eigenvalues of symmetric matrices, singular values, and the vectors of both.
#include <span>

#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reflections.h"
#include "samebits/ops/internal/stacks.h"

namespace samebits {
namespace {

// Returns each matrix's unit.
TensorView rescale(Call& call, const TensorView& a, bool is_symmetric) {
  const TensorView units = call.scratch({a.size(0)});
  run_step(call, {a.size(0), a.size(1) * a.size(2)}, [&]<class T>(T) {
    return numerics::Rescale<T>{as(a), a.size(1), a.size(2), is_symmetric, as(units)};
  });
  return units;
}

// Without its first column, so that its diagonal is what lay beside that.
TensorView shifted(const TensorView& stack) { return stack.narrow(2, 1, stack.size(2) - 1); }

// A tridiagonal or bidiagonal matrix.
struct Reduced {
  TensorView diagonal;
  TensorView beside;
  TensorView units;
  bool is_symmetric;
};

// Where one side's vectors start, and the stack whose rows are to hold them.
struct Side {
  TensorView basis;
  TensorView out;
};

// The first vectors of a product of reflections, which leave the first `skipped` axes alone.
Side side_of(Call& call, const TensorView& stored, const TensorView& scales, int64_t skipped,
             const TensorView& out) {
  const int64_t length = stored.size(2);
  const int64_t rows = smaller(out.size(1), length);
  const TensorView basis = spaced(call, out.size(0), rows, length);
  run_step(call, {out.size(0), rows * length},
           [&]<class T>(T) { return numerics::SetIdentity<T>{as(basis), rows, length}; });
  multiply_by_q(call, stored.narrow(2, skipped, length - skipped), scales,
                part(basis, {skipped, rows}, {skipped, length}), /*transposed=*/false,
                /*is_upper=*/true);
  return {basis, out};
}

void diagonalize(Call& call, const Reduced& a, const TensorView& values, const TensorView& info,
                 std::span<const Side> sides) {
  const int64_t count = info.numel();
  const int64_t size = values.size(-1);
  const int64_t round = smaller(size, int64_t{32});
  run_step(call, {count, 64 * size * size}, [&]<class T>(T) {
    numerics::Diagonalize<T> step = {.diagonal = as(a.diagonal),
                                     .beside = as(a.beside),
                                     .size = size,
                                     .is_symmetric = a.is_symmetric,
                                     .units = as(a.units),
                                     .values = as(values),
                                     .info = as(info),
                                     .sides = 0,
                                     .vectors = {},
                                     .band = as(call.scratch({count, 2, size}, DType::kFloat64)),
                                     .round = round,
                                     .rotations = as(call.scratch({count, 2 * round, 2 * size})),
                                     .swept = as(call.scratch({count, round, 3}, DType::kInt32)),
                                     .order = as(call.scratch({count, size}, DType::kInt32))};
    for (const auto& [basis, out] : sides) {
      step.vectors[step.sides++] = {as(basis), basis.size(2), as(out), out.size(1), out.size(2)};
    }
    return step;
  });
}

void orient(Call& call, const TensorView& vectors, const OptionalView& partners = {}) {
  run_step(call, {vectors.size(0), vectors.size(1) * vectors.size(2)}, [&]<class T>(T) {
    return numerics::Orient<T>{as(vectors), vectors.size(1), vectors.size(2),
                               as(partners.value_or(vectors)), partners ? partners->size(2) : 0};
  });
}

// It reads the lower triangle.
Values eigh(Context& context, View input, bool with_vectors) {
  Call call(context, "_eigh");
  const TensorView given = square_matrices(call, "A", input);
  const int64_t size = given.size(-1);
  Tensor values = call.empty(batched(given, {size}));
  Tensor info = cleared_info(call, given);
  Tensor vectors = with_vectors ? by_columns(call, given, size, size) : Tensor();
  if (values.numel() > 0) {
    const TensorView a = working_copy(call, turned(given));
    const TensorView units = rescale(call, a, /*is_symmetric=*/true);
    const TensorView scales = call.scratch({a.size(0), 1, size - 1});
    run_step(call, {a.size(0), size * size * size}, [&]<class T>(T) {
      return numerics::Tridiagonalize<T>{as(a), size, as(scales),
                                         as(call.scratch({a.size(0), 1, size}))};
    });
    const Side side =
        with_vectors ? side_of(call, a, scales, 1, turned(stacked(call, vectors))) : Side();
    diagonalize(call, {diagonal_of(a), diagonal_of(shifted(a)), units, true}, values, info,
                {&side, with_vectors ? 1U : 0U});
    if (with_vectors) orient(call, side.out);
  }
  return pack(std::move(values), std::move(info), std::move(vectors));
}

// The R of a stored QR.
TensorView triangle_of(Call& call, const TensorView& stored) {
  const int64_t size = stored.size(1);
  const TensorView r = call.scratch({stored.size(0), size, size});
  run_step(call, {r.size(0), size * size},
           [&]<class T>(T) { return numerics::TakeTriangle<T>{as(stored), as(r), size}; });
  return r;
}

// Of matrices that are not wide, given by their columns. `sides` is empty, or left and right.
void decompose(Call& call, const TensorView& columns, const TensorView& values,
               const TensorView& info, std::span<const TensorView> sides) {
  const TensorView whole = working_copy(call, columns);
  const TensorView units = rescale(call, whole, /*is_symmetric=*/false);
  const int64_t count = whole.size(0);
  const int64_t size = whole.size(1);
  // Most of a tall matrix's work then goes into matrix products.
  const bool is_tall = whole.size(2) >= 2 * larger(size, int64_t{numerics::kReflections});
  const TensorView all_scales = call.scratch({count, 3, size});
  const auto scales = [&](int64_t row, int64_t used) {
    return part(all_scales, {row, row + 1}, {0, used});
  };
  if (is_tall) factor_qr(call, whole, scales(2, size));
  const TensorView a = is_tall ? triangle_of(call, whole) : whole;
  const int64_t height = a.size(2);
  const TensorView right = call.scratch({count, size, size});
  call.zero(right);  // Its reflections are later copied as whole rows.
  run_step(call, {count, size * size * height}, [&]<class T>(T) {
    return numerics::Bidiagonalize<T>{
        as(a), size, height, as(right), as(all_scales), as(call.scratch({count, 1, height}))};
  });
  const Reduced reduced = {diagonal_of(a), diagonal_of(shifted(right)), units, false};
  if (sides.empty()) return diagonalize(call, reduced, values, info, {});
  const Side both[] = {side_of(call, a, scales(0, size), 0, sides[0]),
                       side_of(call, right, scales(1, size - 1), 1, sides[1])};
  diagonalize(call, reduced, values, info, both);
  if (!is_tall) return;
  multiply_by_q(call, whole, scales(2, size), sides[0], /*transposed=*/false, /*is_upper=*/false);
}

// The values, `info`, U and V. An empty matrix has no vectors but the axes, which are left out.
Values svd(Context& context, View input, bool with_vectors, bool full) {
  Call call(context, "_svd");
  const TensorView a = matrices(call, "A", input);
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const int64_t size = smaller(m, n);
  Tensor values = call.empty(batched(a, {size}));
  Tensor info = cleared_info(call, a);
  const auto vectors_of = [&](int64_t length) {
    return with_vectors ? by_columns(call, a, length, full && size > 0 ? length : size) : Tensor();
  };
  Tensor left = vectors_of(m);
  Tensor right = vectors_of(n);
  if (values.numel() > 0 && !with_vectors) {
    decompose(call, m >= n ? turned(a) : a, values, info, {});
  } else if (values.numel() > 0) {
    const TensorView u = turned(stacked(call, left));
    const TensorView v = turned(stacked(call, right));
    const TensorView sides[] = {m >= n ? u : v, m >= n ? v : u};
    decompose(call, m >= n ? turned(a) : a, values, info, sides);
    orient(call, u.narrow(1, 0, size), v);
    orient(call, sides[0].narrow(1, size, sides[0].size(1) - size));
  }
  return pack(std::move(values), std::move(info), std::move(left), std::move(right));
}

}  // namespace

void declare_spectra(Primitives& all) {
  all.declare({"_eigh(Tensor input, bool with_vectors) -> (Tensor, Tensor, Tensor?)",
               "new(input, input.shape[:-1]), new(input, input.shape[:-2], 'int32'), "
               "new(input).mT if with_vectors else None"},
              eigh);
  all.declare(
      {"_svd(Tensor input, bool with_vectors, bool full) -> (Tensor, Tensor, Tensor?, Tensor?)",
       "*batch, m, n = input.shape; k = min(m, n); "
       "new(input, (*batch, k)), new(input, batch, 'int32'), "
       "*(new(input, (*batch, size if full and k else k, size)).mT if with_vectors else None "
       "for size in (m, n))"},
      svd);
}

}  // namespace samebits
