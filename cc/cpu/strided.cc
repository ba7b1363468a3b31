#include "samebits/cpu/strided.h"

#include <cstring>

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

template <int64_t Size>
void copy_run(const char* from, int64_t from_stride, char* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * Size);
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_stride * Size, from + i * from_stride * Size, Size);
  }
}

template <class Function>
void visit_size(int64_t size, const Function& function) {
  switch (size) {
    case 1:
      return function.template operator()<1>();
    case 2:
      return function.template operator()<2>();
    case 4:
      return function.template operator()<4>();
    case 8:
      return function.template operator()<8>();
    default:
      return function.template operator()<16>();
  }
}

}  // namespace

void gather(const Strided& from, int64_t size, Range positions, void* to) {
  visit_size(size, [&]<int64_t Size>() {
    for_each_run(from.layout, positions, [&](int64_t offset, int64_t done, int64_t count) {
      copy_run<Size>(static_cast<const char*>(from.data) + offset * Size, from.layout.strides[0],
                     static_cast<char*>(to) + done * Size, 1, count);
    });
  });
}

void scatter(const void* from, int64_t size, Range positions, void* to, const Layout& layout) {
  visit_size(size, [&]<int64_t Size>() {
    for_each_run(layout, positions, [&](int64_t offset, int64_t done, int64_t count) {
      copy_run<Size>(static_cast<const char*>(from) + done * Size, 1,
                     static_cast<char*>(to) + offset * Size, layout.strides[0], count);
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
