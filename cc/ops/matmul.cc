#include "samebits/ops/matmul.h"

#include "samebits/kernels/matmul.h"
#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/packed.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

Matrix<const void> last_matrix(const TensorView& view) {
  return {view.data, view.stride(-2), view.stride(-1)};
}

// For a (..., m, k) and b (..., k, n), whose leading dims broadcast to `batch`.
void multiply(Call& call, TensorView a, TensorView b, Dims batch, const void* bias,
              const TensorView& out, const void* packed_b = nullptr) {
  if (out.numel() == 0) return;
  if (b.size(-1) == 1) b = call.aligned(b);  // It may change sides below.
  MatmulJob job;
  job.dtype = call.dtype();
  job.m = a.size(-2);
  job.n = b.size(-1);
  job.k = a.size(-1);
  job.b = last_matrix(b);
  job.packed_b = packed_b;
  job.bias = bias;
  job.out = out.data;
  job.operands = storage_of(a.dtype);
  job.result = storage_of(out.dtype);

  if (numel(b.shape.drop_back(2)) == 1) {
    // All of a meets one b, so it is one tall matrix, and b is packed once.
    if (leading_layout(a, 1).rank > 1) a = call.contiguous(a);
    job.m = numel(a.shape.drop_back(1));
    job.a = {a.data, leading_layout(a, 1).strides[0], a.stride(-1)};
  } else {
    const auto layout_of = [&](TensorView view) {
      view = {view.data, view.dtype, view.shape.drop_back(2), view.strides.drop_back(2)};
      return Layout(batch, view.expand(batch).strides);
    };
    job.a = last_matrix(a);
    job.batch = numel(batch);
    job.a_batch = layout_of(a);
    job.b_batch = layout_of(b);
  }

  // Kernels are wide along n. A column is the same memory as a row, and has the same bits.
  if (job.n == 1 && bias == nullptr) {
    std::swap(job.m, job.n);
    std::swap(job.a_batch, job.b_batch);
    job.a = std::exchange(job.b, job.a.transposed()).transposed();
  }
  job.out_stride = job.n;
  call.run(job);
}

// With `rounds` off, operands in half precision give float32.
Tensor product(Call& call, const TensorView& input, const TensorView& other, bool rounds) {
  call.allow_half();
  TensorView a = call.floating("input", input);
  TensorView b = call.floating_in_place("other", other);
  SAMEBITS_CHECK(a.rank() > 0 && b.rank() > 0,
                 "matmul: input and other must have at least one dim, got shapes ", a.shape,
                 " and ", b.shape);
  if (a.rank() == 1) a = a.unsqueeze(0);
  if (b.rank() == 1) b = b.unsqueeze(1);
  SAMEBITS_CHECK(a.size(-1) == b.size(-2), "matmul: input of shape ", input.shape, " has ",
                 a.size(-1), " columns, but other of shape ", other.shape, " has ", b.size(-2),
                 " rows");
  const std::optional<Dims> batch = Call::broadcast(a.shape.drop_back(2), b.shape.drop_back(2));
  SAMEBITS_CHECK(batch.has_value(), "matmul: the leading dims of input ", input.shape,
                 " and other ", other.shape, " do not broadcast");

  Dims shape = *batch;
  if (input.rank() > 1) shape.push_back(a.size(-2));
  if (other.rank() > 1) shape.push_back(b.size(-1));
  Tensor result = call.result(shape, rounds ? call.storage() : call.dtype());
  multiply(call, a, b, *batch, nullptr, result);
  return call.finish(std::move(result));
}

Tensor unrounded_matmul(Context& context, const TensorView& input, const TensorView& other) {
  Call call(context, "matmul");
  return product(call, input, other, /*rounds=*/false);
}

Tensor affine(Context& context, const TensorView& input, const TensorView& weight,
              const OptionalView& bias, const OptionalView& out, const void* panels) {
  Call call(context, "linear", out);
  call.allow_half();
  const TensorView x = call.floating("input", input);
  const TensorView w = call.floating_in_place("weight", weight);
  if (w.rank() != 1) call.check_rank("weight", w, 2, "(out_features, in_features)");
  SAMEBITS_CHECK(x.rank() > 0 && x.size(-1) == w.size(-1), "linear: input must have shape (..., ",
                 w.size(-1), ") to match weight ", w.shape, ", got ", x.shape);
  const void* const bias_values =
      bias ? call.contiguous(call.floating("bias", *bias, w.shape.drop_back(1))).data : nullptr;

  Dims shape = x.shape.drop_back(1);
  if (w.rank() == 2) shape.push_back(w.size(0));
  Tensor result = call.result(shape);
  multiply(call, x.rank() == 1 ? x.unsqueeze(0) : x,
           w.rank() == 1 ? w.unsqueeze(1) : w.transpose(0, 1), {}, bias_values, result, panels);
  return call.finish(std::move(result));
}

}  // namespace

Tensor matmul(Context& context, const TensorView& input, const TensorView& other,
              const OptionalView& out) {
  Call call(context, "matmul", out);
  return product(call, input, other, /*rounds=*/true);
}

Tensor linear(Context& context, const TensorView& input, const TensorView& weight,
              const OptionalView& bias, const OptionalView& out) {
  return affine(context, input, weight, bias, out, nullptr);
}

Tensor packed_linear(Context& context, const TensorView& input, const PackedWeight& weight,
                     const OptionalView& bias) {
  const PackedWeight::Use use(weight, context);
  return affine(context, input, weight.outline(), bias, {}, weight.panels());
}

void declare_products(Primitives& all) {
  const std::string shape =
      "broadcast(input.shape[:-2], other.shape[:-2]) + input.shape[-2:-1] + other.shape[1:][-1:]";
  all.declare(
      {"matmul(Tensor input, Tensor other, Tensor? out) -> Tensor", "new(input, " + shape + ")"},
      matmul);
  all.declare({"_unrounded_matmul(Tensor input, Tensor other) -> Tensor",
               "new(input, " + shape + ", arithmetic(input))"},
              unrounded_matmul);
  all.declare({"linear(Tensor input, Tensor weight, Tensor? bias, Tensor? out) -> Tensor",
               "new(input, input.shape[:-1] + weight.shape[:-1])"},
              linear);
}

}  // namespace samebits
