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
    if (job.table.column_stride != 1 || (job.width | job.table.row_stride) % kPack<Word> != 0 ||
        !is_pack_aligned(job.table.data) || !is_pack_aligned(job.out)) {
      return launch(context, look_up<Word>, threads_for(job.rows * job.width), job);
    }
    LookUpJob wide = job;
    wide.width /= kPack<Word>;
    wide.table.row_stride /= kPack<Word>;
    launch(context, look_up<Pack<uint64_t>>, threads_for(wide.rows * wide.width), wide);
  });
}

}  // namespace samebits::cuda
