#include "samebits/program/moves.h"

#include <algorithm>
#include <numeric>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/images.h"
#include "samebits/ops/memory.h"

namespace samebits::program {
namespace {

std::optional<Dims> strides_as(View input, const Dims& shape) {
  if (input.numel() == 0) return contiguous_strides(shape);
  const Layout runs(input.shape, input.strides);
  Dims strides = shape;
  int run = 0;
  int64_t left = runs.sizes[0];
  int64_t stride = runs.strides[0];
  for (int dim = shape.size() - 1; dim >= 0; --dim) {
    if (left == 1 && run + 1 < runs.rank) {
      left = runs.sizes[++run];
      stride = runs.strides[run];
    }
    if (left % shape[dim] != 0) return std::nullopt;
    strides[dim] = std::exchange(stride, stride * shape[dim]);
    left /= shape[dim];
  }
  return strides;
}

TensorView sliced(const char* name, View input, int64_t dim, int64_t start, int64_t length,
                  int64_t step) {
  const int along = wrap_dim(name, dim, input.rank());
  const int64_t size = input.size(along);
  SAMEBITS_CHECK_AS(kIndex,
                    0 <= start && start <= size && step > 0 && length >= 0 &&
                        (length == 0 || (start < size && length - 1 <= (size - start - 1) / step)),
                    name, ": ", length, " elements from ", start, " in steps of ", step,
                    " do not fit dim ", dim, " of ", input.shape);
  TensorView view = input.narrow(along, start, length);
  if (length > 1) view.strides[along] *= step;
  return view;
}

}  // namespace

Tensor reshape(Context& context, View input, const Dims& shape) {
  SAMEBITS_CHECK(numel(shape) == input.numel(), "reshape: ", input.shape, " cannot become ", shape);
  if (const std::optional<Dims> strides = strides_as(input, shape)) {
    return {{input.data, input.dtype, shape, *strides, input.device}, nullptr};
  }
  const Tensor result = empty(context, shape, input.dtype, input.device);
  copy(context, input, result.reshape(input.shape));
  return result;
}

Tensor permute(Context& /*context*/, View input, const Dims& dims) {
  check_order("permute", dims, input.rank());
  TensorView view = input;
  for (int i = 0; i < dims.size(); ++i) {
    view.shape[i] = input.size(static_cast<int>(dims[i]));
    view.strides[i] = input.stride(static_cast<int>(dims[i]));
  }
  return {view, nullptr};
}

Tensor expand(Context& /*context*/, View input, const Dims& shape) {
  numel(shape);  // Refuses a negative size.
  return {input.expand(shape), nullptr};
}

Tensor slice(Context& /*context*/, View input, int64_t dim, int64_t start, int64_t length,
             int64_t step) {
  return {sliced("slice", input, dim, start, length, step), nullptr};
}

Tensor unfold(Context& /*context*/, View input, int64_t dim, int64_t size, int64_t step) {
  const int along = wrap_dim("unfold", dim, input.rank());
  SAMEBITS_CHECK(0 < size && size <= input.size(along) && step > 0, "unfold: windows of ", size,
                 " in steps of ", step, " do not fit dim ", dim, " of ", input.shape);
  TensorView view = sliced("unfold", input, dim, 0, (input.size(along) - size) / step + 1, step);
  view.shape.push_back(size);
  view.strides.push_back(input.stride(along));
  return {view, nullptr};
}

Tensor bitcast(Context& context, View input, std::string_view dtype) {
  const DType wanted = parse_dtype(dtype);
  const int64_t from = size_of(input.dtype);
  const int64_t to = size_of(wanted);
  SAMEBITS_CHECK(wanted != DType::kBool || input.dtype == wanted,
                 "bitcast: not every byte is a bool");
  Tensor result(input, nullptr);
  if (from != to) {
    SAMEBITS_CHECK(input.rank() > 0 && input.size(-1) * from % to == 0, "bitcast: ", input.dtype,
                   " of shape ", input.shape, " does not make whole elements of ", wanted);
    const bool fits = (input.size(-1) == 1 || input.stride(-1) == 1) &&
                      std::all_of(input.strides.begin(), input.strides.end() - 1,
                                  [&](int64_t stride) { return stride * from % to == 0; });
    if (!fits) result = copy(context, input);
    for (int64_t& stride : result.strides) stride = stride * from / to;
    result.strides[-1] = 1;
    result.shape[-1] = input.size(-1) * from / to;
  }
  result.dtype = wanted;
  return result;
}

Tensor put(Context& context, View input, View source, int64_t dim, int64_t start, int64_t step,
           Optional out) {
  Call call(context, "put");
  const TensorView whole = call.operand("input", input);
  const TensorView part = call.operand("source", source);
  const int64_t length = part.size(wrap_dim("put", dim, part.rank()));
  SAMEBITS_CHECK(part.dtype == whole.dtype &&
                     sliced("put", whole, dim, start, length, step).shape == part.shape,
                 "put: ", part.dtype, " of shape ", part.shape, " is no slice of ", whole.dtype,
                 " of shape ", whole.shape);
  Tensor result = out ? Tensor(*out, nullptr) : call.empty(whole.shape, whole.dtype);
  if (!out) call.copy(whole, result);
  call.copy(part, sliced("put", result, dim, start, length, step));
  return result;
}

Tensor concatenate(Context& context, int64_t dim, View a, Optional b, Optional c, Optional d,
                   Optional e, Optional f, Optional g, Optional h) {
  Call call(context, "concatenate");
  const OptionalView first = a;
  const OptionalView* const parts[] = {&first, &b, &c, &d, &e, &f, &g, &h};
  const int along = wrap_dim(call.name(), dim, a.rank());
  Dims shape = a.shape;
  shape[along] = 0;
  for (const OptionalView* const part : parts) {
    if (!*part) continue;
    const TensorView each = call.operand("a part", **part);
    SAMEBITS_CHECK(each.dtype == a.dtype && each.rank() == a.rank() &&
                       each.shape.without(along) == a.shape.without(along),
                   "concatenate: ", each.dtype, " of shape ", each.shape, " does not continue ",
                   a.dtype, " of shape ", a.shape, " in dim ", dim);
    shape[along] += each.size(along);
  }
  const bool channels_last = a.rank() == 4 && a.stride(1) == 1 && a.stride(3) > 1;
  Tensor result = call.empty(shape, image_strides(shape, channels_last), a.dtype);
  int64_t done = 0;
  for (const OptionalView* const part : parts) {
    if (!*part) continue;
    call.copy(**part, result.narrow(along, done, (*part)->size(along)));
    done += (*part)->size(along);
  }
  return result;
}

void check_order(const char* name, const Dims& order, int rank) {
  uint32_t seen = 0;
  for (const int64_t dim : order) seen |= 0 <= dim && dim < rank ? 1U << dim : 0;
  SAMEBITS_CHECK(order.size() == rank && seen == (1U << rank) - 1, name, ": ", order,
                 " is not an order of ", rank, " dims");
}

Dims strides_in_order(const Dims& shape, const Dims& order) {
  numel(shape);  // Refuses a shape whose strides would overflow.
  Dims strides = shape;
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto dim = static_cast<int>(order[i]);
    strides[dim] = std::exchange(stride, stride * std::max<int64_t>(shape[dim], 1));
  }
  return strides;
}

bool has_strides(View view, const Dims& strides) {
  for (int dim = 0; dim < view.rank(); ++dim) {
    if (view.size(dim) > 1 && view.stride(dim) != strides[dim]) return false;
  }
  return true;
}

bool is_dense(View view) {
  Dims order = view.shape;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](int64_t dim) { return view.stride(static_cast<int>(dim)); });
  return has_strides(view, strides_in_order(view.shape, order));
}

}  // namespace samebits::program
