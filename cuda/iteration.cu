#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/iteration.h"
#include "samebits/numerics/iterations.h"

namespace samebits::cuda {
namespace {

// A thread for each element.
template <class Formula>
__global__ __launch_bounds__(kThreads, 1) void iterate(const __grid_constant__ IterationJob job) {
  const int64_t i = global_thread();
  if (i >= job.count) return;
  constexpr int kOperands = Formula::kOperands;
  double arguments[Formula::kInputs];
  SAMEBITS_UNROLL for (int j = 0; j < kOperands; ++j) arguments[j] =
      job.operands[j][i & job.masks[j]];
  double result = 0;
  int attempts_left = Formula::kDraws ? numerics::kMostAttempts : 1;
  SAMEBITS_NO_UNROLL for (int attempt = 0; attempts_left > 0; ++attempt) {
    if constexpr (Formula::kDraws) {
      numerics::draw_attempt(job.seed, job.stream, i, attempt, arguments[kOperands],
                             arguments[kOperands + 1]);
    }
    result = numerics::evaluate<Formula>(arguments);
    attempts_left = result == numerics::kRejected ? attempts_left - 1 : 0;
  }
  job.out[i] = result;
}

}  // namespace

void run(Context& context, const IterationJob& job) {
  numerics::Iterations::visit(job.formula, [&]<class Formula>(Formula) {
    launch(context, iterate<Formula>, threads_for(job.count), job);
  });
}

}  // namespace samebits::cuda
