// Squaring each matrix its own number of times, as a matrix's exponential ends.
#include <algorithm>

#include "samebits/ops/internal/map.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/stacks.h"

namespace samebits {
namespace {

// More than any finite norm calls for.
constexpr int64_t kMostTimes = 2048;

// On a GPU it waits for the stream, to learn how many products there are.
Tensor square(Context& context, View input, View times) {
  Call call(context, "_square");
  const TensorView a = square_matrices(call, "input", input);
  call.check_shape("times", times, batched(a, {}));
  SAMEBITS_CHECK_AS(kType, times.dtype == DType::kInt64, call.name(), ": times must be int64, got ",
                    times.dtype);
  const int64_t count = times.numel();
  const TensorView wanted = call.contiguous(call.operand("times", times)).reshape({count, 1, 1});
  Tensor result = call.empty(a.shape);
  if (result.numel() == 0) return result;
  int64_t* const each = call.host_integers(count);
  call.run(TransferJob{wanted.data, each, count * sizeof(int64_t), /*to_host=*/true});
  const int64_t most = *std::max_element(each, each + count);
  SAMEBITS_CHECK(most <= kMostTimes, call.name(), ": times can be at most ", kMostTimes, ", got ",
                 most);

  call.copy(a, result);
  const TensorView x = stacked(call, result);
  const TensorView squares = call.scratch(x.shape);
  for (int64_t done = 0; done < most; ++done) {
    multiply_stacks(call, x, x, squares);
    Map map(call, x.dtype, x.shape, x.strides);
    const Map::Value goes_on = map.apply<numerics::Less>(static_cast<double>(done), wanted);
    map.store(map.apply<numerics::Where>(goes_on, squares, x), x);
    map.run();
  }
  return result;
}

}  // namespace

void declare_squaring(Primitives& all) {
  all.declare({"_square(Tensor input, Tensor times) -> Tensor", "new(input)"}, square);
}

}  // namespace samebits
