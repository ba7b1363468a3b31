#include "samebits/cpu/stored_product.h"

#include "samebits/cpu/pair_product.h"
#include "samebits/cpu/product.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/numerics/dot.h"
#include "samebits/numerics/pointwise.h"

namespace samebits::cpu {
namespace {

using numerics::BFloat16;
using numerics::kGroup;

// The sums of a block of the result stay in float32 until they are complete. No result depends on
// these sizes.
constexpr int64_t kHeight = 264;
constexpr int64_t kSums = kHeight * 512;
constexpr int64_t kUnit = panel_width<float>(Isa::kAvx512);

// The offsets of a workspace's parts. The sums come first.
struct Workspace {
  Workspace(int64_t m, int64_t n, int64_t k) {
    const int64_t height = smaller(m, kHeight);
    const int64_t depth = smaller(k, kGroup);
    group = smaller(height * round_up(n, kUnit), kSums);
    bias = k > kGroup ? 2 * group : group;
    rest = bias + smaller(round_up(n, kUnit), kSums);
    const int64_t streaming = 2 * smaller(m, kFewHalfRows) * round_up(depth, kUnit);
    size = rest + larger(workspace_size<float>(height, n, depth),
                         larger(streaming, pair_workspace_size(height, depth)));
  }

  int64_t group;
  int64_t bias;
  int64_t rest;
  int64_t size;
};

// Widens as it packs. `to` has room for whole registers.
class Widening final : public Source<float> {
 public:
  Widening(Isa isa, const Stored<float>& from) : isa_(isa), from_(from) {}

  void copy(Range rows, Range columns, Matrix<float> to) const override {
    visit_storage<float>(from_.storage, [&]<class S>(S) {
      const Packing<S> packing = {from_.matrix.as<const S>().from(rows.begin, columns.begin),
                                  rows.size(),
                                  columns.size(),
                                  {to.data, to.row_stride, panel_width<float>(isa_)}};
      SAMEBITS_FOR_ISA(isa_, pack(packing));
    });
  }

 private:
  Isa isa_;
  Stored<float> from_;
};

// c = a b for a depth of one group at most. Each way to compute it gives the same bits.
struct Part {
  int64_t m;
  int64_t n;
  int64_t k;
  Stored<float> a;
  Stored<float> b;
  Matrix<float> c;
};

// Does the whole panels of a part that has few rows, and returns how many columns those are.
int64_t stream(Isa isa, const Part& p, float* workspace) {
  const int64_t count = p.n - p.n % panel_width<float>(isa);
  const bool is_dense = p.b.matrix.row_stride == 1 || p.b.matrix.column_stride == 1;
  if (p.m > kFewHalfRows || !is_dense || count == 0) return 0;
  const Matrix<float> rows = {workspace, round_up(p.k, kUnit)};
  Widening(isa, p.a).copy({0, p.m}, {0, p.k}, rows);
  float* const columns = p.m > 1 ? rows.at(p.m, 0) : rows.data;
  for (int64_t r = 0; p.m > 1 && r < p.m; ++r) {
    for (int64_t k = 0; k < p.k; ++k) columns[k * p.m + r] = *rows.at(r, k);
  }
  visit_storage<float>(p.b.storage, [&]<class S>(S) {
    const RowProduct<S> product = {.columns = count,
                                   .depth = p.k,
                                   .a = columns,
                                   .b = p.b.matrix.as<const S>(),
                                   .c = p.c.data,
                                   .bias = nullptr,
                                   .rows = p.m,
                                   .c_stride = p.c.row_stride};
    SAMEBITS_FOR_ISA(isa, multiply(product));
  });
  return count;
}

void multiply_part(Isa isa, Part p, float* workspace) {
  const int64_t done = stream(isa, p, workspace);
  if (done == p.n) return;
  p = {p.m, p.n - done, p.k, p.a, p.b.from(0, done), p.c.from(0, done)};
  if (p.a.storage == Storage::kBFloat16 && p.b.storage == Storage::kBFloat16) {
    const PairProduct pairs = {
        p.m, p.n, p.k, p.a.matrix.as<const BFloat16>(), p.b.matrix.as<const BFloat16>(), p.c};
    if (try_in_pairs(isa, pairs, workspace)) return;
  }
  const Widening a(isa, p.a);
  const Widening b(isa, p.b);
  const Product<float> product = {.m = p.m,
                                  .n = p.n,
                                  .k = p.k,
                                  .c = p.c.data,
                                  .c_stride = p.c.row_stride,
                                  .a_source = &a,
                                  .b_source = &b};
  multiply(isa, product, workspace);
}

void add_onto(Isa isa, float* sums, const float* addend, int64_t count) {
  const Argument<float> arguments[] = {{sums, -1}, {addend, -1}};
  constexpr int kAdd = numerics::PointwiseFormulas::index_of<numerics::Add>();
  SAMEBITS_FOR_ISA(isa, map(kAdd, arguments, sums, count));
}

void multiply_block(Isa isa, const StoredProduct<float>& p, Range rows, Range columns,
                    float* workspace) {
  const Workspace offsets(p.m, p.n, p.k);
  const int64_t width = columns.size();
  const Stored<float, void> c = p.c.from(rows.begin, columns.begin);
  const bool rounds = c.storage != Storage::kPlain;
  const Matrix<float> group = {workspace + offsets.group, round_up(width, kUnit)};
  const Matrix<float> sums =
      rounds ? Matrix<float>{workspace, group.row_stride} : c.matrix.as<float>();
  for (int64_t k = 0; k == 0 || k < p.k; k += kGroup) {
    multiply_part(isa,
                  {rows.size(), width, smaller(p.k - k, kGroup), p.a.from(rows.begin, k),
                   p.b.from(k, columns.begin), k == 0 ? sums : group},
                  workspace + offsets.rest);
    for (int64_t r = 0; k > 0 && r < rows.size(); ++r) {
      add_onto(isa, sums.at(r, 0), group.at(r, 0), width);
    }
  }

  const float* bias = nullptr;
  if (p.bias != nullptr) {
    const Stored<float> stored = {{p.bias}, c.storage};
    Widening(isa, stored).copy({0, 1}, columns, {workspace + offsets.bias});
    bias = workspace + offsets.bias;
  }
  for (int64_t r = 0; r < rows.size(); ++r) {
    if (bias != nullptr) add_onto(isa, sums.at(r, 0), bias, width);
    if (!rounds) continue;
    SAMEBITS_FOR_ISA(isa, store_as(c.dtype(), sums.at(r, 0), c.from(r, 0).matrix.data, width));
  }
}

void multiply_halves(Isa isa, const StoredProduct<float>& p, float* workspace) {
  const int64_t bands = ceil_div(p.m, kHeight);
  for (int64_t band = 0; band < bands; ++band) {
    const Range rows = piece(p.m, bands, band, kTileRows);
    const int64_t blocks = ceil_div(p.n, kSums / rows.size() / kUnit * kUnit);
    for (int64_t block = 0; block < blocks; ++block) {
      multiply_block(isa, p, rows, piece(p.n, blocks, block, kUnit), workspace);
    }
  }
}

}  // namespace

template <class T>
int64_t workspace_size(int64_t m, int64_t n, int64_t k, Storage b) {
  return b == Storage::kPlain ? workspace_size<T>(m, n, k) : Workspace(m, n, k).size;
}

template <class T>
void multiply(Isa isa, const StoredProduct<T>& p, T* workspace) {
  if constexpr (numerics::kIsSingle<T>) {
    if (p.b.storage != Storage::kPlain) return multiply_halves(isa, p, workspace);
  }
  const Product<T> product = {.m = p.m,
                              .n = p.n,
                              .k = p.k,
                              .a = p.a.matrix.template as<const T>(),
                              .b = p.b.matrix.template as<const T>(),
                              .bias = static_cast<const T*>(p.bias),
                              .c = static_cast<T*>(p.c.matrix.data),
                              .c_stride = p.c.matrix.row_stride};
  multiply(isa, product, workspace);
}

template int64_t workspace_size<float>(int64_t, int64_t, int64_t, Storage);
template int64_t workspace_size<double>(int64_t, int64_t, int64_t, Storage);
template void multiply(Isa, const StoredProduct<float>&, float*);
template void multiply(Isa, const StoredProduct<double>&, double*);

}  // namespace samebits::cpu
