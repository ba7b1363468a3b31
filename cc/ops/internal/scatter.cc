// Writing at indices. Both primitives take the name of the operator that their errors speak of.
#include "samebits/kernels/scatter.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "samebits/ops/internal/indices.h"
#include "samebits/ops/internal/overlap.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

ScatterRule rule_for(const char* name, DType dtype, std::string_view reduce, bool include_self,
                     double scale) {
  constexpr std::array<std::string_view, 6> kNames = {"last", "sum",  "mean",
                                                      "amax", "amin", "prod"};
  const auto* const found = std::ranges::find(kNames, reduce);
  SAMEBITS_CHECK(found != kNames.end(), name,
                 ": reduce must be last, sum, mean, amax, amin or prod, got ", reduce);
  const auto which = static_cast<ScatterRule::Reduce>(found - kNames.begin());
  const bool is_integral = info(dtype).kind < DTypeKind::kFloat;
  SAMEBITS_CHECK_AS(kType,
                    which == ScatterRule::kLast || dtype == DType::kFloat32 ||
                        dtype == DType::kFloat64 ||
                        (is_integral && which == ScatterRule::kSum && include_self),
                    name, ": cannot take this ", reduce, " of ", dtype);
  SAMEBITS_CHECK(include_self || which != ScatterRule::kProduct, name,
                 ": a product must include the input");
  const ScatterRule rule = {dtype, which, include_self, scale};
  SAMEBITS_CHECK_AS(kType, scale == 1 || rule.rounds(), name, ": cannot scale the terms of this ",
                    reduce, " of ", dtype, " by ", scale);
  return rule;
}

TensorView with_a_dim(View view) { return view.rank() == 0 ? view.unsqueeze(0) : view; }

// The same elements, with one for each dim that only repeats them.
TensorView without_repeats(TensorView view) {
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.stride(dim) == 0 && view.size(dim) > 1) view.shape[dim] = 1;
  }
  return view;
}

// The elements as they are now, whatever is written to `out`.
TensorView apart_from(Call& call, View out, View view) {
  if (view.device != out.device || !may_overlap(out, view)) return view;
  const TensorView distinct = without_repeats(view);
  const TensorView copy = call.scratch(distinct.shape, view.dtype);
  call.copy(distinct, copy);
  return copy.expand(view.shape);
}

// The input, with each term of `source` sent to the place that its index names along `dim`, as in
// torch.scatter. The index broadcasts to the source, and counts through the `span` dims of the
// input from `dim` on in row-major order. If it `wraps`, a negative one counts from the end. `out`
// may be the input, and nothing is written unless all is well.
Tensor scatter(Context& context, std::string_view operator_name, View input, int64_t dim,
               int64_t span, View index, bool wraps, View source, std::string_view reduce,
               bool include_self, double scale, Optional out) {
  const std::string name(operator_name);
  Call call(context, name.c_str());
  const TensorView start = with_a_dim(call.operand("input", input));
  SAMEBITS_CHECK_AS(kType, source.dtype == input.dtype, name, ": the values must be ", input.dtype,
                    ", got ", source.dtype);
  const TensorView terms = with_a_dim(call.operand("source", source));
  const ScatterRule rule = rule_for(call.name(), input.dtype, reduce, include_self, scale);
  const int along = wrap_dim(call.name(), dim, terms.rank());
  SAMEBITS_CHECK(span > 0 && start.rank() - terms.rank() == span - 1 &&
                     Call::broadcast(index.shape, terms.shape) == terms.shape,
                 name, ": an index of shape ", index.shape, " and values of shape ", source.shape,
                 " do not have the dims of shape ", input.shape);
  for (int i = 0; i < terms.rank(); ++i) {
    SAMEBITS_CHECK_AS(kIndex,
                      i == along || terms.size(i) <= start.size(i < along ? i : i + span - 1), name,
                      ": an index of shape ", index.shape, " does not fit within shape ",
                      input.shape, " apart from dim ", dim);
  }
  SAMEBITS_CHECK(!index.device.is_cuda() || index.device == input.device, name,
                 ": the index must be on the CPU or on ", input.device, ", got ", index.device);
  if (out) {
    call.check_shape("out", *out, input.shape);
    SAMEBITS_CHECK_AS(kType, out->dtype == input.dtype, name, ": out must be ", input.dtype,
                      ", got ", out->dtype);
    call.check_writable("out", *out);
  }
  Call reader(context, call.name());  // For the index's own device.
  const int64_t size = numel(Dims(std::span(start.shape.begin() + along, span)));
  TensorView slots = checked_index(reader, without_repeats(index), size, wraps);
  if (slots.device != call.device()) {
    slots = {call.on_device(on_host(reader, slots)), slots.shape, call.device()};
  }

  Tensor result = out ? Tensor(*out, nullptr) : call.empty(input.shape, input.dtype);
  const TensorView target = call.operand("out", result);
  const TensorView to = with_a_dim(target);
  const TensorView from = apart_from(call, to, terms);
  const TensorView indices = apart_from(call, to, slots).expand(terms.shape);
  if (start.data != to.data || start.strides != to.strides) {
    call.copy(apart_from(call, to, start), to);
  }
  if (terms.numel() > 0) {
    call.run(ScatterJob(rule, indices, from, to, along, static_cast<int>(span)));
  }
  if (target.data != result.data) call.copy(target, result);  // Which is unaligned.
  return result;
}

// One index for two dims in row-major order, from one for each. Those broadcast, and wrap.
Tensor join_indices(Context& context, std::string_view operator_name, View outer,
                    int64_t outer_size, View inner, int64_t inner_size) {
  const std::string name(operator_name);
  const std::optional<Dims> shape = Call::broadcast(outer.shape, inner.shape);
  SAMEBITS_CHECK_AS(kIndex, shape, name, ": indices of shapes ", outer.shape, " and ", inner.shape,
                    " do not broadcast");
  numel({outer_size, inner_size});  // Throws unless the result's range fits.
  const auto rows_of = [&](Call& call, View index, int64_t size) {
    const TensorView places = checked_index(call, without_repeats(index), size, true);
    return with_a_dim(TensorView(on_host(call, places).data(), places.shape).expand(*shape));
  };
  Call call(context, name.c_str());
  const TensorView high = rows_of(call, outer, outer_size);
  Call reader(context, call.name());
  const TensorView low = rows_of(reader, inner, inner_size);

  Tensor result = call.empty(*shape, DType::kInt64);
  const int64_t count = result.numel();
  if (count == 0) return result;
  const bool uploads = call.device().is_cuda();
  int64_t* const joined = uploads ? call.host_integers(count) : result.data_as<int64_t>();
  const int64_t width = high.size(-1);
  const Layout high_rows = leading_layout(high, 1);
  const Layout low_rows = leading_layout(low, 1);
  const int64_t high_step = high.stride(-1);
  const int64_t low_step = low.stride(-1);
  for (int64_t row = 0; row < count / width; ++row) {
    const int64_t* const a = high.data_as<int64_t>() + high_rows.offset(row);
    const int64_t* const b = low.data_as<int64_t>() + low_rows.offset(row);
    for (int64_t i = 0; i < width; ++i) {
      joined[row * width + i] = a[i * high_step] * inner_size + b[i * low_step];
    }
  }
  if (uploads) call.run(TransferJob{joined, result.data, count * sizeof(int64_t), false});
  return result;
}

}  // namespace

void declare_scatter(Primitives& all) {
  all.declare({"_scatter(str name, Tensor input, int dim, int span, Tensor index, bool wraps, "
               "Tensor source, str reduce, bool include_self, float scale, Tensor? out) -> Tensor",
               "new(input)", /*any_dtype=*/true},
              scatter);
  all.declare({"_join_indices(str name, Tensor outer, SymInt outer_size, Tensor inner, "
               "SymInt inner_size) -> Tensor",
               "new(outer, broadcast(outer.shape, inner.shape), 'int64')"},
              join_indices);
}

}  // namespace samebits
