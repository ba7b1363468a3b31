#include "samebits/cpu/simd/attention.h"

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
    if (nans > 0) for_each_stretch<T, 4>(job.n, [&](auto at) { job.run<T>(pair, row, at); });
  }
}

template void rewrite_rows<float>(const AttentionRowsJob&, Range);
template void rewrite_rows<double>(const AttentionRowsJob&, Range);
template void mend_rows<float>(const SkippingProductJob&, int64_t, Range);
template void mend_rows<double>(const SkippingProductJob&, int64_t, Range);

}  // namespace samebits::cpu::SAMEBITS_ISA
