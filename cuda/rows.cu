#include "samebits/cuda/row.cuh"
#include "samebits/kernels/rows.h"

namespace samebits::cuda {
namespace {

template <class Formula>
struct Walk {
  Formula formula;
  RowShape shape;
};

template <class Formula, class T>
__global__ __launch_bounds__(kThreads, kRowBlocks<T>) void walk_rows(
    const __grid_constant__ Walk<Formula> walk) {
  const RowShape& shape = walk.shape;
  const int64_t inner = kTakesAnyDim<Formula, T> ? shape.inner : 1;
  const int64_t index = own_row(shape.size);
  if (index >= shape.outer * inner) return;
  const int64_t column = index % inner;
  walk.formula(
      Row<T>(shape.size, shape.size, index, (index - column) * shape.size + column, inner));
}

}  // namespace

void run(Context& context, const RowJob& job) {
  const RowShape& shape = job.shape;
  job.formula.visit([&]<class Formula, class T>(const Formula& formula, T) {
    launch(context, walk_rows<Formula, T>,
           threads_for_rows<T>(shape.outer * shape.inner, shape.size),
           Walk<Formula>{formula, shape});
  });
}

}  // namespace samebits::cuda
