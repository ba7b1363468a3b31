#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/layout.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

struct Copy {
  int64_t count;
  Strided from;
  void* to;
  Layout to_layout;
};

template <class Word, class Index>
__global__ __launch_bounds__(kThreads) void copy_strided(const __grid_constant__ Copy copy) {
  const auto position = global_thread<Index>();
  if (position >= copy.count) return;
  static_cast<Word*>(copy.to)[copy.to_layout.offset(position)] =
      static_cast<const Word*>(copy.from.data)[copy.from.layout.offset(position)];
}

template <class Word>
void copy_words(const Context& context, const Copy& copy) {
  const bool narrow = copy.from.layout.fits_32_bits() && copy.to_layout.fits_32_bits();
  launch(context, narrow ? copy_strided<Word, int32_t> : copy_strided<Word, int64_t>,
         threads_for(copy.count), copy);
}

}  // namespace

void run(Context& context, const CopyJob& job) {
  const Copy copy = {job.from.numel(),
                     {job.from.data, Layout(job.from.shape, job.from.strides)},
                     job.to.data,
                     Layout(job.to.shape, job.to.strides)};
  const int64_t size = size_of(job.from.dtype);
  if (copy.from.layout.is_contiguous() && copy.to_layout.is_contiguous()) {
    return check(cudaMemcpyAsync(copy.to, copy.from.data, copy.count * size,
                                 cudaMemcpyDeviceToDevice, stream_of(context)),
                 "copy");
  }
  switch (size) {
    case 1:
      return copy_words<uint8_t>(context, copy);
    case 2:
      return copy_words<uint16_t>(context, copy);
    case 4:
      return copy_words<uint32_t>(context, copy);
    case 8:
      return copy_words<uint64_t>(context, copy);
    default:
      return copy_words<Pack<uint64_t>>(context, copy);
  }
}

}  // namespace samebits::cuda
