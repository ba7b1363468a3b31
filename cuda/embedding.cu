#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/embedding.h"

namespace samebits::cuda {
namespace {

template <class Word>
__global__ __launch_bounds__(kThreads) void look_up(const __grid_constant__ LookUpJob job) {
  const int64_t position = global_thread();
  if (position >= job.rows * job.width) return;
  const int64_t index = job.indices[position / job.width];
  static_cast<Word*>(job.out)[position] =
      index < 0 ? Word{} : *job.table.as<const Word>().at(index, position % job.width);
}

}  // namespace

void run(Context& context, const LookUpJob& job) {
  visit_word(job, [&]<class Word>(Word) {
    launch(context, look_up<Word>, threads_for(job.rows * job.width), job);
  });
}

}  // namespace samebits::cuda
