#include "samebits/cpu/strided.h"

#include <cstring>

#include "samebits/kernels/move.h"

namespace samebits::cpu {
namespace {

// Calls run(offset, done, count) for each stretch of `positions` within the innermost dim, where
// `done` counts the elements before it.
template <class Run>
void for_each_run(const Layout& layout, Range positions, const Run& run) {
  int64_t index[kMaxRank] = {};
  int64_t rest = positions.begin;
  for (int dim = 0; rest > 0; ++dim) {
    index[dim] = rest % layout.sizes[dim];
    rest /= layout.sizes[dim];
  }
  int64_t offset = layout.offset(positions.begin);
  for (int64_t done = 0; done < positions.size();) {
    const int64_t count = smaller(layout.sizes[0] - index[0], positions.size() - done);
    run(offset, done, count);
    done += count;
    offset -= index[0] * layout.strides[0];
    index[0] = 0;
    for (int dim = 1; dim < layout.rank; ++dim) {
      offset += layout.strides[dim];
      if (++index[dim] < layout.sizes[dim]) break;
      offset -= index[dim] * layout.strides[dim];
      index[dim] = 0;
    }
  }
}

template <class Word>
void copy_run(const Word* from, int64_t stride, Word* to, int64_t count) {
  const auto copy = [=](int64_t step) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i, from + i * step, sizeof(Word));
  };
  // A constant stride lets the compiler vectorise.
  switch (stride) {
    case 1:
      std::memcpy(to, from, count * sizeof(Word));
      return;
    case 0:
      return copy(0);
    case -1:
      return copy(-1);
    case 2:  // One part of complex numbers.
      return copy(2);
    default:
      return copy(stride);
  }
}

}  // namespace

void gather(const Strided& from, int64_t size, Range positions, void* to) {
  visit_word(size, [&]<class Word>(Word) {
    for_each_run(from.layout, positions, [&](int64_t offset, int64_t done, int64_t count) {
      copy_run(static_cast<const Word*>(from.data) + offset, from.layout.strides[0],
               static_cast<Word*>(to) + done, count);
    });
  });
}

void scatter(const void* from, int64_t size, Range positions, const Strided& to) {
  visit_word(size, [&]<class Word>(Word) {
    for_each_run(to.layout, positions, [&](int64_t offset, int64_t done, int64_t count) {
      Word* const first = static_cast<Word*>(const_cast<void*>(to.data)) + offset;
      for (int64_t i = 0; i < count; ++i) {
        std::memcpy(first + i * to.layout.strides[0], static_cast<const Word*>(from) + done + i,
                    sizeof(Word));
      }
    });
  });
}

const void* read(const Strided& from, int64_t size, Range positions, void* buffer) {
  const Layout& layout = from.layout;
  if (layout.strides[0] == 1 &&
      (layout.rank == 1 ||
       positions.begin % layout.sizes[0] + positions.size() <= layout.sizes[0])) {
    return static_cast<const char*>(from.data) + layout.offset(positions.begin) * size;
  }
  gather(from, size, positions, buffer);
  return buffer;
}

}  // namespace samebits::cpu
