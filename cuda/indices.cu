#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/indices.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

struct Resolving {
  IndexJob job;
  unsigned* fault;  // Or none, in a graph.
};

__global__ __launch_bounds__(kThreads) void resolve(const __grid_constant__ Resolving p) {
  if (global_thread() >= p.job.count) return;
  if (!p.job.resolve(global_thread())) p.fault == nullptr ? __trap() : void(atomicOr(p.fault, 1U));
}

}  // namespace

void run(Context& context, const IndexJob& job) {
  unsigned fault = 0;
  if (is_capturing(context)) {
    launch(context, resolve, threads_for(job.count), {job, nullptr});
  } else {
    Scratch scratch(context, current_device());
    auto* const flag = scratch.take<unsigned>(1);
    run(context, ZeroJob{flag, sizeof(fault)});
    launch(context, resolve, threads_for(job.count), {job, flag});
    run(context, TransferJob{flag, &fault, sizeof(fault), /*to_host=*/true});
  }
  *job.are_allowed = fault == 0;
}

}  // namespace samebits::cuda
