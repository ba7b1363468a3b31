#include "samebits/cpu/simd/closeness.h"

#include <cstring>

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

// The elements as P: where they are if they are of that type, or else in `buffer`.
template <class P>
[[gnu::noinline]] const P* widened(const void* data, DType dtype, int64_t count,
                                   P* __restrict buffer) {
  const P* result = buffer;
  numerics::Elements::visit(static_cast<int>(dtype), [&]<class T>(T) {
    const T* const from = static_cast<const T*>(data);
    if constexpr (std::is_same_v<T, P>) {
      result = from;
    } else if constexpr (numerics::kHolds<P, T>) {
      for (int64_t i = 0; i < count; ++i) buffer[i] = numerics::widen<P>(from[i]);
    }
  });
  return result;
}

// Calls function(a, b, tolerance) in the rule's precision.
template <class Function>
void visit_widened(const Closeness& rule, const void* a, const void* b, int64_t count,
                   const Function& function) {
  numerics::Precisions::visit(rule.precision, [&]<class P>(P) {
    alignas(kAlignment) P buffers[2][kPairsPerChunk];
    function(widened(a, rule.a, count, buffers[0]), widened(b, rule.b, count, buffers[1]),
             rule.tolerance<P>());
  });
}

template <class P>
[[gnu::noinline]] void mark(const P* a, const P* b, int64_t count,
                            const numerics::Tolerance<P> tolerance, bool* __restrict out) {
  for (int64_t i = 0; i < count; ++i) out[i] = numerics::is_close(a[i], b[i], tolerance);
}

template <class P>
bool all_within(const P* a, const P* b, int64_t count, P rtol, P atol) {
  using Mask = numerics::Bits<P>;  // As wide as P, so that a lane never changes its width.
  Mask all = ~Mask{0};
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) all &= -Mask{numerics::is_within(a[i], b[i], rtol, atol)};
  return all != 0;
}

}  // namespace

void mark_close(const Closeness& rule, const void* a, const void* b, int64_t count, bool* out) {
  visit_widened(rule, a, b, count, [&](const auto* x, const auto* y, auto tolerance) {
    mark(x, y, count, tolerance, out);
  });
}

bool all_close(const Closeness& rule, const void* a, const void* b, int64_t count) {
  bool all = false;
  visit_widened(rule, a, b, count, [&]<class P>(const P* x, const P* y, auto tolerance) {
    if constexpr (std::is_floating_point_v<P>) {
      all = all_within(x, y, count, tolerance.rtol, tolerance.atol);
      if (all) return;
    }
    bool close[kPairsPerChunk];
    mark(x, y, count, tolerance, close);
    all = std::memchr(close, 0, count) == nullptr;
  });
  return all;
}

}  // namespace samebits::cpu::SAMEBITS_ISA
