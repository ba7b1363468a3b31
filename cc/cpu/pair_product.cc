#include "samebits/cpu/pair_product.h"

#include "samebits/cpu/simd/pairs.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kPanel = panel_width<float>(Isa::kAvx512);

// All of a's rows and a few panels of b stay in the L2 cache, this many elements deep.
constexpr int64_t kDepth = int64_t{6} * numerics::kLeaf;

// How many columns of b are packed at once if its rows are contiguous, and are best read in long
// pieces. Otherwise it is one panel.
constexpr int64_t kSlice = 4 * kPanel;

// Of packed rows of a. An odd number of cache lines spreads them over the cache's sets.
constexpr int64_t stride_of_a(int64_t k) { return (ceil_div(smaller(k, kDepth), 32) | 1) * 16; }

#if defined(__x86_64__)

// A normal number with the exponent field e is a multiple of 2^(e - 134). If each product is a
// multiple of 2^-126, so is each rounded sum of them, which is therefore zero or normal.
bool avoids_subnormals(int least_of_a, int least_of_b) {
  return least_of_a > 0 && least_of_b > 0 && least_of_a + least_of_b - 2 * 134 >= -126;
}

bool has_unit_stride(const Matrix<const numerics::BFloat16>& matrix) {
  return matrix.row_stride == 1 || matrix.column_stride == 1;
}

// Returns the least exponent field.
int pack_a(const PairProduct& p, Range depth, Matrix<Pair> to, Pair* spare) {
  const auto a = p.a.from(0, depth.begin);
  if (a.column_stride == 1) return avx512::pair_columns(a, p.m, depth.size(), to);
  // Pairs are made where the elements lie side by side, and then turned as if they were floats.
  const int64_t stride = (ceil_div(p.m, 16) | 1) * 16;
  const int least = avx512::pair_rows(a.transposed(), depth.size(), p.m, {spare, stride, kPanel});
  avx512::pack(Packing<float>{{&spare->bits, 1, stride},
                              p.m,
                              ceil_div(depth.size(), 2),
                              {&to.data->bits, to.row_stride, kPanel}});
  return least;
}

bool multiply(const PairProduct& p, Pair* workspace) {
  const Matrix<Pair> a = {workspace, stride_of_a(p.k)};
  Pair* const b = workspace + p.m * a.row_stride;
  const int64_t slice = p.b.column_stride == 1 ? kSlice : kPanel;
  const int64_t blocks = ceil_div(p.k, kDepth);
  for (int64_t i = 0; i < blocks; ++i) {
    const Range depth = piece(p.k, blocks, i, numerics::kLeaf);
    const int64_t pairs = ceil_div(depth.size(), 2);
    const int least_of_a = pack_a(p, depth, a, b);
    for (int64_t column = 0; column < p.n; column += slice) {
      const int64_t columns = smaller(p.n - column, slice);
      const int least_of_b = avx512::pair_rows(p.b.from(depth.begin, column), depth.size(), columns,
                                               {b, kPanel, kPanel * pairs});
      if (!avoids_subnormals(least_of_a, least_of_b)) return false;
      avx512::multiply(Block<Pair>{.rows = p.m,
                                   .columns = columns,
                                   .depth = pairs,
                                   .a = a.data,
                                   .a_stride = a.row_stride,
                                   .b = {b, kPanel, kPanel * pairs},
                                   .c = p.c.at(0, column),
                                   .c_stride = p.c.row_stride,
                                   .resume = i > 0,
                                   .finish = i + 1 == blocks,
                                   .bias = nullptr});
    }
  }
  return true;
}

#endif

}  // namespace

int64_t pair_workspace_size(int64_t m, int64_t k) {
  return stride_of_a(k) * (m + larger(kSlice, m + 32));
}

bool try_in_pairs([[maybe_unused]] Isa isa, [[maybe_unused]] const PairProduct& product,
                  [[maybe_unused]] float* workspace) {
#if defined(__x86_64__)
  if (isa != Isa::kAvx512 || product.k == 0) return false;
  static const bool kWorks = avx512::probe_pairs();
  return kWorks && has_unit_stride(product.a) && has_unit_stride(product.b) &&
         multiply(product, reinterpret_cast<Pair*>(workspace));
#else
  return false;
#endif
}

}  // namespace samebits::cpu
