#include <vector>

#include "samebits/cuda/pack.cuh"
#include "samebits/kernels/closeness.h"
#include "samebits/kernels/memory.h"

namespace samebits::cuda {
namespace {

using numerics::Differences;

// A block looks at the mismatch flag once, so it takes enough pairs to make that cheap.
constexpr int kRounds = 8;

// Exactly one of `out` and `mismatch` is set.
template <class P>
struct Judge {
  Pairs pairs;
  numerics::Tolerance<P> tolerance;
  bool* out;
  unsigned* mismatch;
};

template <class P>
__device__ __forceinline__ bool is_close_at(const Pairs& pairs, int64_t i, int64_t j,
                                            numerics::Tolerance<P> tolerance) {
  return numerics::is_close(load_as<P>(pairs.a.data, pairs.rule.a, i),
                            load_as<P>(pairs.b.data, pairs.rule.b, j), tolerance);
}

// Calls all_close(first) for this thread's share of the stretches of N pairs.
template <int N, class P, class AllClose>
__device__ __forceinline__ void judge_stretches(const Judge<P>& judge, const AllClose& all_close) {
  unsigned* const mismatch = judge.mismatch;
  if (mismatch != nullptr && __syncthreads_or(threadIdx.x == 0 && atomicOr(mismatch, 0) != 0)) {
    return;
  }
  bool all = true;
  int64_t first = (int64_t{blockIdx.x} * kRounds * kThreads + threadIdx.x) * N;
  SAMEBITS_ROLLED for (int round = 0; round < kRounds && first < judge.pairs.count; ++round) {
    all &= all_close(first);
    first += kThreads * N;
  }
  if (mismatch != nullptr && __syncthreads_or(!all) && threadIdx.x == 0) atomicOr(mismatch, 1);
}

template <class T, class P>
__global__ __launch_bounds__(kThreads) void judge_packs(const __grid_constant__ Judge<P> judge) {
  judge_stretches<kPack<T>>(judge, [&](int64_t first) {
    const int64_t left = judge.pairs.count - first;
    const auto load = [&](const Strided& tensor) {
      const T* const from = static_cast<const T*>(tensor.data) + first;
      return left >= kPack<T> ? Pack<T>::load(from) : Pack<T>::load_some(from, left);
    };
    const Pack<T> a = load(judge.pairs.a);
    const Pack<T> b = load(judge.pairs.b);
    Pack<bool, kPack<T>> close;
    bool all = true;
    SAMEBITS_UNROLL for (int j = 0; j < kPack<T>; ++j) {
      close.values[j] = numerics::is_close(numerics::widen<P>(a.values[j]),
                                           numerics::widen<P>(b.values[j]), judge.tolerance);
      all &= close.values[j];
    }
    if (judge.out != nullptr) {
      left >= kPack<T> ? close.store(judge.out + first) : close.store_some(judge.out + first, left);
    }
    return all;
  });
}

template <class P>
__global__ __launch_bounds__(kThreads) void judge_any(const __grid_constant__ Judge<P> judge) {
  judge_stretches<1>(judge, [&](int64_t position) {
    const Pairs& pairs = judge.pairs;
    const bool close = is_close_at(pairs, pairs.a.layout.offset(position),
                                   pairs.b.layout.offset(position), judge.tolerance);
    if (judge.out != nullptr) judge.out[position] = close;
    return close;
  });
}

void judge_all(const Context& context, const Pairs& pairs, bool* out, unsigned* mismatch) {
  const bool packed = pairs.rule.a == pairs.rule.b && is_pack_aligned(out) &&
                      pairs.a.layout.is_contiguous() && is_pack_aligned(pairs.a.data) &&
                      pairs.b.layout.is_contiguous() && is_pack_aligned(pairs.b.data);
  numerics::Precisions::visit(pairs.rule.precision, [&]<class P>(P) {
    void (*kernel)(Judge<P>) = judge_any<P>;
    int64_t stretch = 1;
    numerics::Elements::visit(static_cast<int>(pairs.rule.a), [&]<class T>(T) {
      if constexpr (std::is_same_v<T, P> || (numerics::kIsHalf<T> && std::is_same_v<P, float>)) {
        if (!packed) return;
        kernel = judge_packs<T, P>;
        stretch = kPack<T>;
      }
    });
    launch(context, kernel, threads_for(ceil_div(pairs.count, stretch * kRounds)),
           Judge<P>{pairs, pairs.rule.tolerance<P>(), out, mismatch});
  });
}

template <class P>
struct Survey {
  Pairs pairs;
  numerics::Tolerance<P> tolerance;
  bool bitwise;
  Differences* summaries;  // One for each block.
};

__device__ __forceinline__ bool has_same_bits_at(const Pairs& pairs, int64_t i, int64_t j) {
  bool same = false;
  numerics::Elements::visit(static_cast<int>(pairs.rule.a), [&]<class T>(T) {
    using Word = std::conditional_t<sizeof(T) >= 4, uint32_t,
                                    std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>;
    constexpr int kWords = sizeof(T) / sizeof(Word);
    same = true;
    SAMEBITS_UNROLL for (int k = 0; k < kWords; ++k) {
      same &= static_cast<const Word*>(pairs.a.data)[i * kWords + k] ==
              static_cast<const Word*>(pairs.b.data)[j * kWords + k];
    }
  });
  return same;
}

template <class P>
__global__ __launch_bounds__(kThreads) void summarise(const __grid_constant__ Survey<P> survey) {
  const Pairs& pairs = survey.pairs;
  Differences found = Differences::none();
  for (int64_t at = global_thread(); at < pairs.count; at += int64_t{gridDim.x} * kThreads) {
    const int64_t i = pairs.a.layout.offset(at);
    const int64_t j = pairs.b.layout.offset(at);
    if (!(survey.bitwise ? has_same_bits_at(pairs, i, j)
                         : is_close_at(pairs, i, j, survey.tolerance))) {
      found.add(difference(pairs.a.data, pairs.rule.a, i, pairs.b.data, pairs.rule.b, j, at));
    }
  }
  __shared__ Differences shared[kThreads];
  SAMEBITS_ROLLED for (unsigned half = kThreads / 2; half > 0; half /= 2) {
    if (half <= threadIdx.x && threadIdx.x < 2 * half) shared[threadIdx.x] = found;
    __syncthreads();
    if (threadIdx.x < half) found.add(shared[threadIdx.x + half]);
  }
  if (threadIdx.x == 0) survey.summaries[blockIdx.x] = found;
}

}  // namespace

void run(Context& context, const IsCloseJob& job) {
  judge_all(context, job.pairs, job.out, nullptr);
}

void run(Context& context, const AllCloseJob& job) {
  Scratch scratch(context, current_device());
  auto* const mismatch = scratch.take<unsigned>(1);
  run(context, ZeroJob{mismatch, sizeof(unsigned)});
  judge_all(context, job.pairs, nullptr, mismatch);
  unsigned found = 0;
  run(context, TransferJob{mismatch, &found, sizeof(found), /*to_host=*/true});
  *job.answer = found == 0;
}

void run(Context& context, const CompareJob& job) {
  const int64_t blocks = smaller(threads_for(job.pairs.count).blocks, 8 * multiprocessors());
  Scratch scratch(context, current_device());
  auto* const summaries = scratch.take<Differences>(blocks);
  numerics::Precisions::visit(job.pairs.rule.precision, [&]<class P>(P) {
    launch(context, summarise<P>, {.blocks = blocks},
           Survey<P>{job.pairs, job.pairs.rule.tolerance<P>(), job.bitwise, summaries});
  });
  std::vector<Differences> found(blocks);
  run(context, TransferJob{summaries, found.data(), found.size() * sizeof(Differences),
                           /*to_host=*/true});
  for (const Differences& each : found) job.summary->add(each);
}

}  // namespace samebits::cuda
