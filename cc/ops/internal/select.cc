// Choosing and searching, in the order of kernels/ranking.h. A primitive here serves several
// operators, and `name` says which one its errors speak of.
#include "samebits/kernels/select.h"

#include <algorithm>
#include <string>

#include "samebits/ops/internal/indices.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"

namespace samebits {
namespace {

TensorView ordered(Call& call, const char* argument, View view) {
  SAMEBITS_CHECK_AS(kType, info(view.dtype).kind != DTypeKind::kComplex, call.name(), ": ",
                    argument, " must be real, got ", view.dtype);
  return call.operand(argument, view);
}

ReducedDims with_elements(const Call& call, const Dims& shape, const Dims& dims) {
  const ReducedDims reduced(call, shape, dims);
  SAMEBITS_CHECK_AS(kIndex, reduced.terms() > 0, call.name(),
                    ": there must be an element to choose, but input has shape ", shape,
                    dims.empty() ? "" : " and a dim of size 0 is reduced");
  return reduced;
}

// A row is made of the elements along `dims`, in row-major order.
Values first_of_rows(Call& call, View x, const ReducedDims& dims, const Dims& shape,
                     SelectJob job) {
  Dims sizes[2];
  Dims strides[2];
  for (int dim = 0; dim < x.rank(); ++dim) {
    sizes[dims.has(dim) ? 1 : 0].push_back(x.size(dim));
    strides[dims.has(dim) ? 1 : 0].push_back(x.stride(dim));
  }
  Tensor values = call.empty(shape, x.dtype);
  Tensor indices = call.empty(shape, DType::kInt64);
  job.rows = numel(sizes[0]);
  job.size = dims.terms();
  job.input = x.data;
  job.across = Layout(sizes[0], strides[0]);
  job.along = Layout(sizes[1], strides[1]);
  job.values = values.data;
  job.indices = indices.data_as<int64_t>();
  if (values.numel() > 0) call.run(job);
  return pack(std::move(values), std::move(indices));
}

// The k largest or smallest along a dim, in order, and their indices. NaN is the largest.
Values select_many(Context& context, View input, int64_t k, int64_t dim, bool largest) {
  Call call(context, "topk");
  const TensorView x = ordered(call, "input", input);
  const ReducedDims dims(call, x.shape, {dim});
  SAMEBITS_CHECK_AS(kIndex, 0 <= k && k <= dims.terms(), "topk: k must lie in [0, ", dims.terms(),
                    "], got ", k);
  SelectJob job;
  job.ranking = Ranking(x.dtype, largest, /*nan_highest=*/largest);
  job.k = x.rank() == 0 ? 1 : k;  // A result with no dims cannot be empty.
  Dims shape = x.shape;
  for (int i = shape.size() - 1; i >= 0; --i) {
    if (dims.has(i)) {
      shape[i] = k;
      break;
    }
    job.inner *= shape[i];
  }
  return first_of_rows(call, x, dims, shape, job);
}

// The first largest or smallest over some dims, and its row-major index among them. NaN wins.
Values select_one(Context& context, View input, const Dims& dim, bool keepdim, bool largest,
                  std::string_view name) {
  const std::string own(name);
  Call call(context, own.c_str());
  const TensorView x = ordered(call, "input", input);
  const ReducedDims dims = with_elements(call, x.shape, dim);
  SelectJob job;
  job.ranking = Ranking(x.dtype, largest, /*nan_highest=*/true);
  job.k = 1;
  return first_of_rows(call, x, dims, dims.result_shape(keepdim), job);
}

// That one's value alone, with +0 for either zero and the one NaN that results store.
Tensor extreme(Context& context, View input, const Dims& dim, bool keepdim, bool largest,
               std::string_view name) {
  const std::string own(name);
  Call call(context, own.c_str());
  call.allow_half();
  const TensorView x = call.floating("input", input);
  const ReducedDims dims = with_elements(call, x.shape, dim);
  Tensor result = call.empty(dims.result_shape(keepdim));
  largest ? reduce_into<numerics::Greatest>(call, x, dims, result)
          : reduce_into<numerics::Least>(call, x, dims, result);
  return result;
}

// Where each value belongs in its row of `sorted`, whose elements `sorter` may list in order.
Tensor search(Context& context, View sorted, View input, bool right, Optional sorter,
              std::string_view name) {
  const std::string own(name);
  Call call(context, own.c_str());
  const TensorView rows = ordered(call, "sorted_sequence", sorted);
  const TensorView x = ordered(call, "input", input);
  SAMEBITS_CHECK_AS(kType, x.dtype == rows.dtype, name, ": input must be ", rows.dtype,
                    " as sorted_sequence is, got ", x.dtype);
  SAMEBITS_CHECK(rows.rank() == 1 || (rows.rank() > 1 && x.rank() > 1 &&
                                      rows.shape.drop_back(1) == x.shape.drop_back(1)),
                 name, ": sorted_sequence must have one dim, or all but the last of input's ",
                 x.shape, ", got ", rows.shape);
  if (sorter) call.check_shape("sorter", *sorter, rows.shape);
  const int64_t* const order =
      sorter ? resolve_indices(call, "sorter", *sorter, rows.size(-1)).data_as<int64_t>() : nullptr;
  Tensor result = call.empty(x.shape, DType::kInt64);
  if (x.numel() == 0) return result;
  call.run(SearchJob{.ranking = Ranking(x.dtype, /*largest=*/true, /*nan_highest=*/true),
                     .right = right,
                     .count = x.numel(),
                     .each = rows.rank() == 1 ? x.numel() : x.size(-1),
                     .size = rows.size(-1),
                     .stride = rows.stride(-1),
                     .sorted = rows.data,
                     .across = leading_layout(rows, 1),
                     .order = order,
                     .values = {x.data, Layout(x.shape, x.strides)},
                     .out = result.data_as<int64_t>()});
  return result;
}

}  // namespace

void declare_selection(Primitives& all) {
  const std::string over_dims = "(Tensor input, int[] dim, bool keepdim, bool largest, str name)";
  const std::string both = "; new(input, shape), new(input, shape, 'int64')";
  all.declare(
      {"_select(Tensor input, SymInt k, int dim, bool largest) -> (Tensor, Tensor)",
       "shape = [k if i == dim % input.ndim else n for i, n in enumerate(input.shape)]" + both,
       true},
      select_many);
  all.declare({"_select_one" + over_dims + " -> (Tensor, Tensor)",
               "shape = reduced(input.shape, dim, keepdim)" + both, true},
              select_one);
  all.declare(
      {"_extreme" + over_dims + " -> Tensor", "new(input, reduced(input.shape, dim, keepdim))"},
      extreme);
  all.declare(
      {"_search(Tensor sorted, Tensor input, bool right, Tensor? sorter, str name) -> Tensor",
       "new(input, dtype='int64')", true},
      search);
}

}  // namespace samebits
