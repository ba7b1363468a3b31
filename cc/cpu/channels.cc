#include "samebits/kernels/channels.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/channels.h"
#include "samebits/cpu/strided.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/sum.h"

namespace samebits::cpu {
namespace {

using numerics::count_blocks;
using numerics::kSumBlock;

constexpr int64_t kElementsPerTask = 32768;

// One block of one channel, which is copied if it spans several samples.
template <class T>
void add_planes(Isa isa, const ChannelSumsJob& job, int64_t block, int64_t channel, T* buffer) {
  const int64_t terms = job.outer * job.inner;
  const Range positions = {block * kSumBlock, smaller(terms, (block + 1) * kSumBlock)};
  const auto terms_of = [&](const void* data, T* to) {
    Strided planes = {static_cast<const T*>(data) + channel * job.inner, {}};
    planes.layout.add_outer(job.inner, 1);
    planes.layout.add_outer(job.outer, job.channels * job.inner);
    return static_cast<const T*>(read(planes, sizeof(T), positions, to));
  };
  T sums[2] = {};
  if (job.wanted == nullptr || job.wanted[channel]) {
    const T* const grad = job.grad != nullptr ? terms_of(job.grad, buffer + kSumBlock) : nullptr;
    SAMEBITS_FOR_ISA(
        isa, add_channel(terms_of(job.input, buffer), grad, static_cast<int>(positions.size()),
                         static_cast<const T*>(job.unit)[channel],
                         static_cast<const T*>(job.centre)[channel], sums));
  }
  for (int i = 0; i < 2; ++i) {
    static_cast<T*>(job.out)[(i * count_blocks(terms) + block) * job.channels + channel] = sums[i];
  }
}

template <class T>
void add(Context& context, const ChannelSumsJob& job) {
  constexpr int64_t kMostChannels = 512;  // Side by side.
  constexpr int64_t kUnit = 16;
  const int64_t blocks = count_blocks(job.outer * job.inner);
  const int wanted =
      count_tasks(context.threads(), static_cast<double>(job.outer * job.channels * job.inner),
                  kElementsPerTask);
  const int64_t cuts =
      larger(ceil_div(job.channels, kMostChannels), blocks < int64_t{4} * wanted ? wanted : 1);
  const int64_t tiles = job.inner > 1 ? job.channels : smaller(cuts, ceil_div(job.channels, kUnit));
  const auto tasks = static_cast<int>(smaller(wanted, blocks * tiles));
  constexpr int64_t kRoom = int64_t{2} * numerics::kSumLanes * kMostChannels;
  static_assert(kRoom >= int64_t{2} * kSumBlock);
  Scratch scratch(context, Device::cpu());
  T* const buffers = scratch.take<T>(kRoom * tasks);
  parallel(context, tasks, [&](int task) {
    const Range mine = piece(blocks * tiles, tasks, task);
    T* const buffer = buffers + task * kRoom;
    for (int64_t part = mine.begin; part < mine.end; ++part) {
      if (job.inner > 1) {
        add_planes(context.isa(), job, part % blocks, part / blocks, buffer);
      } else {
        const Range channels = piece(job.channels, tiles, part / blocks, kUnit);
        SAMEBITS_FOR_ISA(context.isa(), add_channels(job, part % blocks, channels, buffer));
      }
    }
  });
}

}  // namespace

void run(Context& context, const ChannelSumsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) { add<T>(context, job); });
}

void run(Context& context, const ChannelLinesJob& job) {
  const int64_t width = job.inner > 1 ? job.inner : job.channels;
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_items(context, job.outer * job.channels * job.inner / width, width, kElementsPerTask,
                   1,
                   [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), draw_lines<T>(job, rows)); });
  });
}

}  // namespace samebits::cpu
