#include "samebits/cpu/simd/attention.h"

#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/simd/walk.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

template <class T>
struct AttentionRows {
  SAMEBITS_INLINE numerics::Span span(int64_t size, const auto& kept) const {
    return find_span(size, kept);
  }
  SAMEBITS_INLINE Row<T> walker(int64_t size) const { return {0, size, 0}; }
};

// The stretch `at` of the row of b that starts at `offset`.
template <class T, class At>
SAMEBITS_INLINE typename At::V load_values(const SkippingProductJob& job, int64_t offset, At at) {
  using V = typename At::V;
  if (job.b_storage == Storage::kPlain) return at.load(static_cast<const T*>(job.b.data) + offset);
  T values[V::kSize] = {};
  load_as(stored_dtype(job.b_storage, DType::kFloat32),
          static_cast<const uint16_t*>(job.b.data) + offset + at.start, values,
          smaller(V::kSize, job.n - at.start));
  return V::load(values);
}

}  // namespace

template <class T>
[[gnu::flatten]] void rewrite_rows(const AttentionRowsJob& job, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) job.run<T>(AttentionRows<T>(), row);
}

template <class T>
[[gnu::flatten]] void mend_rows(const SkippingProductJob& job, int64_t pair, Range rows) {
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const T* const out = job.out_row<T>(pair, row);
    int64_t nans = 0;
    for (int64_t j = 0; j < job.n; ++j) nans += __builtin_isnan(out[j]) ? 1 : 0;
    if (nans == 0) continue;
    for_each_stretch<T, 4>(job.n, [&](auto at) {
      job.run<T>(pair, row, at, [&](int64_t offset) { return load_values<T>(job, offset, at); });
    });
  }
}

template void rewrite_rows<float>(const AttentionRowsJob&, Range);
template void rewrite_rows<double>(const AttentionRowsJob&, Range);
template void mend_rows<float>(const SkippingProductJob&, int64_t, Range);
template void mend_rows<double>(const SkippingProductJob&, int64_t, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
