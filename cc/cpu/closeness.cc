#include "samebits/kernels/closeness.h"

#include <atomic>
#include <cstring>
#include <mutex>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/closeness.h"
#include "samebits/cpu/strided.h"
#include "samebits/kernels/move.h"

namespace samebits::cpu {
namespace {

using numerics::Differences;

constexpr int64_t kPairsPerTask = 16384;

// Calls visit(a, b, positions) on contiguous chunks of `range`, for as long as it returns true.
template <class Visit>
void for_each_chunk(const Pairs& pairs, Range range, const Visit& visit) {
  alignas(kAlignment) Word128 buffers[2][kPairsPerChunk];
  for (int64_t begin = range.begin; begin < range.end; begin += kPairsPerChunk) {
    const Range part = {begin, smaller(range.end, begin + kPairsPerChunk)};
    if (!visit(read(pairs.a, size_of(pairs.rule.a), part, buffers[0]),
               read(pairs.b, size_of(pairs.rule.b), part, buffers[1]), part)) {
      return;
    }
  }
}

bool have_same_bits(const void* a, const void* b, DType dtype, int64_t count) {
  return std::memcmp(a, b, count * size_of(dtype)) == 0;
}

bool chunk_is_close(Isa isa, const Closeness& rule, const void* a, const void* b, int64_t count) {
  // Integers are mostly close by being equal, and that takes no widening to see.
  if (rule.a == rule.b && info(rule.a).kind < DTypeKind::kFloat &&
      have_same_bits(a, b, rule.a, count)) {
    return true;
  }
  return SAMEBITS_FOR_ISA(isa, all_close(rule, a, b, count));
}

void mark_same_bits(const void* a, const void* b, DType dtype, int64_t count, bool* out) {
  visit_word(size_of(dtype), [&]<class Word>(Word) {
    for (int64_t i = 0; i < count; ++i) {
      out[i] = std::memcmp(static_cast<const Word*>(a) + i, static_cast<const Word*>(b) + i,
                           sizeof(Word)) == 0;
    }
  });
}

SAMEBITS_INLINE Differences summarise(const void* a, DType a_dtype, const void* b, DType b_dtype,
                                      Range part, const bool* agree) {
  Differences found = Differences::none();
  for (int64_t i = 0; i < part.size(); ++i) {
    if (!agree[i]) found.add(difference(a, a_dtype, i, b, b_dtype, i, part.begin + i));
  }
  return found;
}

[[gnu::flatten]] Differences compare_chunk(Isa isa, const CompareJob& job, const void* a,
                                           const void* b, Range part) {
  const Closeness& rule = job.pairs.rule;
  bool agree[kPairsPerChunk];
  if (job.bitwise) {
    if (have_same_bits(a, b, rule.a, part.size())) return Differences::none();
    mark_same_bits(a, b, rule.a, part.size(), agree);
  } else {
    if (chunk_is_close(isa, rule, a, b, part.size())) return Differences::none();
    SAMEBITS_FOR_ISA(isa, mark_close(rule, a, b, part.size(), agree));
  }
  // The commonest dtype gets a loop of its own, with no branch on dtypes in it.
  constexpr DType kCommon = DType::kFloat32;
  return rule.a == kCommon && rule.b == kCommon ? summarise(a, kCommon, b, kCommon, part, agree)
                                                : summarise(a, rule.a, b, rule.b, part, agree);
}

}  // namespace

void run(Context& context, const IsCloseJob& job) {
  parallel_ranges(context, job.pairs.count, kPairsPerTask, [&](Range range) {
    for_each_chunk(job.pairs, range, [&](const void* a, const void* b, Range part) {
      SAMEBITS_FOR_ISA(context.isa(),
                       mark_close(job.pairs.rule, a, b, part.size(), job.out + part.begin));
      return true;
    });
  });
}

void run(Context& context, const AllCloseJob& job) {
  std::atomic<bool> all = true;
  parallel_ranges(context, job.pairs.count, kPairsPerTask, [&](Range range) {
    for_each_chunk(job.pairs, range, [&](const void* a, const void* b, Range part) {
      if (!chunk_is_close(context.isa(), job.pairs.rule, a, b, part.size())) all = false;
      return all.load(std::memory_order_relaxed);
    });
  });
  *job.answer = all;
}

void run(Context& context, const CompareJob& job) {
  std::mutex mutex;
  parallel_ranges(context, job.pairs.count, kPairsPerTask, [&](Range range) {
    Differences found = Differences::none();
    for_each_chunk(job.pairs, range, [&](const void* a, const void* b, Range part) {
      found.add(compare_chunk(context.isa(), job, a, b, part));
      return true;
    });
    const std::scoped_lock lock(mutex);
    job.summary->add(found);
  });
}

}  // namespace samebits::cpu
