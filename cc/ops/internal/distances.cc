// Distances of order 0, 1, 2 or infinity, between the rows of two batches of matrices.
#include "samebits/kernels/distances.h"

#include <limits>
#include <utility>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/primitive.h"

namespace samebits {
namespace {

// Checks the points, and returns the shape of their distances.
Dims pairs_of(const Call& call, View a, View b) {
  call.check_rank("x1", a, 3, "(batch, rows, columns)");
  call.check_rank("x2", b, 3, "(batch, rows, columns)");
  call.check_shape("x2", b, {a.size(0), b.size(1), a.size(2)});
  return {a.size(0), a.size(1), b.size(1)};
}

DistancesJob::Kind kind_of(double p, bool is_gradient) {
  const bool is_infinite = p == std::numeric_limits<double>::infinity();
  SAMEBITS_CHECK(p == 1 || p == 2 || is_infinite || (p == 0 && !is_gradient),
                 "cdist: no kernel has the order ", p);
  const int order = is_infinite ? DistancesJob::kLargest : static_cast<int>(p);
  return static_cast<DistancesJob::Kind>(order + (is_gradient ? DistancesJob::kLargest : 0));
}

Tensor product(Call& call, View left, View right, DistancesJob job) {
  Tensor result = call.empty({left.size(0), left.size(1), right.size(2)});
  job.dtype = call.dtype();
  job.batch = left.size(0);
  job.rows = left.size(1);
  job.depth = left.size(2);
  job.columns = right.size(2);
  job.left = call.contiguous(left).data;
  job.right = call.contiguous(right).data;
  job.out = result.data;
  if (result.numel() > 0) call.run(job);
  return result;
}

Tensor distances(Context& context, View x1, View x2, double p) {
  Call call(context, "cdist");
  const TensorView a = call.floating("x1", x1);
  TensorView b = call.floating("x2", x2);
  pairs_of(call, a, b);
  std::swap(b.shape[1], b.shape[2]);
  std::swap(b.strides[1], b.strides[2]);
  return product(call, a, b, {.kind = kind_of(p, /*is_gradient=*/false)});
}

// The gradient of x1.
Tensor distances_backward(Context& context, View grad, View x1, View x2, View result, double p) {
  Call call(context, "cdist_backward");
  const TensorView a = call.floating("x1", x1);
  const TensorView b = call.floating("x2", x2);
  const Dims pairs = pairs_of(call, a, b);
  return product(call, call.floating("grad", grad, pairs), b,
                 {.kind = kind_of(p, /*is_gradient=*/true),
                  .own = call.contiguous(a).data,
                  .distances = call.contiguous(call.floating("result", result, pairs)).data});
}

}  // namespace

void declare_distances(Primitives& all) {
  all.declare({"_distances(Tensor x1, Tensor x2, float p) -> Tensor",
               "new(x1, x1.shape[:2] + x2.shape[1:2])"},
              distances);
  all.declare({"_distances_backward(Tensor grad, Tensor x1, Tensor x2, Tensor result, float p) "
               "-> Tensor",
               "new(x1)"},
              distances_backward);
}

}  // namespace samebits
