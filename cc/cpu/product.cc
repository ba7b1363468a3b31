#include "samebits/cpu/product.h"

#include <algorithm>

#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu {
namespace {

using numerics::kGroup;

// A block of b stays in the L2 cache while every row of a passes over it. Block sizes are
// constants, and no result depends on them.
constexpr int64_t kDepth = int64_t{2} * numerics::kLeaf;
template <class T>
constexpr int64_t kWidth = (int64_t{256} << 10) / (kDepth * int64_t{sizeof(T)});

// A multiple of every instruction set's panel.
template <class T>
constexpr int64_t kWidestPanel = panel_width<T>(Isa::kAvx512);

// With this few rows, a block of b is used too briefly to be worth a trip through the L2 cache.
constexpr int64_t kFewRows = 32;

// Rows of a that are made contiguous at a time. The stride is off a power of two, which would put
// them all in the same cache sets.
constexpr int64_t kCopiedRows = 96;
constexpr int64_t kCopiedStride = kDepth + 16;

// Past one group, the sum of the earlier groups is set aside for this many rows at a time.
constexpr int64_t kRowsSetAside = 2048;

static_assert(kDepth * kWidestPanel<double> >= kGroup, "a lone row is copied to b's block");

template <class T>
struct Workspace {
  Workspace(int64_t m, int64_t n, int64_t k)
      : a(kDepth * smaller(round_up(n, kWidestPanel<T>), kWidth<T>)),
        earlier_groups(a + smaller(m, kCopiedRows) * kCopiedStride),
        size(earlier_groups + (k > kGroup ? smaller(m, kRowsSetAside) * kWidth<T> : 0)) {}

  // Offsets. The block of b comes first.
  int64_t a;
  int64_t earlier_groups;
  int64_t size;
};

template <class T>
class Multiplier {
 public:
  Multiplier(Isa isa, const Product<T>& product, T* workspace)
      : isa_(isa), p_(product), workspace_(workspace), offsets_(p_.m, p_.n, p_.k) {}

  void run() const {
    const int64_t height = p_.k > kGroup ? kRowsSetAside : p_.m;
    const bool brief = p_.packed_b == nullptr && p_.m <= kFewRows && p_.b.column_stride != 1;
    const int64_t width = brief ? kWidestPanel<T> : kWidth<T>;
    const int64_t blocks = ceil_div(p_.n, width);
    for (int64_t row = 0; row < p_.m; row += height) {
      for (int64_t i = 0; i < blocks; ++i) {
        const int64_t column = (p_.backwards ? blocks - 1 - i : i) * width;
        add_groups({row, smaller(p_.m, row + height)}, {column, smaller(p_.n, column + width)});
      }
    }
  }

 private:
  T* c_at(int64_t row, int64_t column) const { return p_.c + row * p_.c_stride + column; }

  void add_groups(Range rows, Range columns) const {
    add_leaves(rows, columns, {0, smaller(p_.k, kGroup)});
    if (p_.k <= kGroup) return;
    // This is one addition in 4096, so plain loops do.
    T* const earlier = workspace_ + offsets_.earlier_groups;
    const auto add_to_c = [&](const T* addend, int64_t stride) {
      for (int64_t r = 0; r < rows.size(); ++r) {
        T* const c = c_at(rows.begin + r, columns.begin);
        for (int64_t j = 0; j < columns.size(); ++j) {
          c[j] = numerics::canonical(addend[r * stride + j] + c[j]);
        }
      }
    };
    for (int64_t k = kGroup; k < p_.k; k += kGroup) {
      for (int64_t r = 0; r < rows.size(); ++r) {
        std::copy_n(c_at(rows.begin + r, columns.begin), columns.size(), earlier + r * kWidth<T>);
      }
      add_leaves(rows, columns, {k, smaller(p_.k, k + kGroup)});
      add_to_c(earlier, kWidth<T>);
    }
    if (p_.bias != nullptr) add_to_c(p_.bias + columns.begin, 0);
  }

  void add_leaves(Range rows, Range columns, Range group) const {
    const bool copy_a = p_.a.column_stride != 1;
    // A single tile of rows reads each packed panel once, and does so fastest from end to end.
    const int64_t depth = p_.packed_b != nullptr && p_.m <= kTileRows && !copy_a ? kGroup : kDepth;
    const int64_t height = copy_a ? kCopiedRows : rows.size();
    int64_t k = group.begin;
    do {
      Block<T> block{};
      block.columns = columns.size();
      block.depth = smaller(depth, group.end - k);
      block.b = panels_of_b({k, k + block.depth}, columns);
      block.c_stride = p_.c_stride;
      block.resume = k > group.begin;
      block.finish = p_.k <= kGroup && k + block.depth == p_.k;
      block.bias = p_.bias != nullptr ? p_.bias + columns.begin : nullptr;
      for (int64_t row = rows.begin; row < rows.end; row += height) {
        block.rows = smaller(height, rows.end - row);
        block.a = p_.a.at(row, k);
        block.a_stride = p_.a.row_stride;
        block.c = c_at(row, columns.begin);
        if (copy_a) {
          const Panels<T> copy = {workspace_ + offsets_.a, kCopiedStride, panel_width<T>(isa_)};
          SAMEBITS_FOR_ISA(isa_,
                           pack(Packing<T>{p_.a.from(row, k), block.rows, block.depth, copy}));
          block.a = copy.data;
          block.a_stride = kCopiedStride;
        }
        SAMEBITS_FOR_ISA(isa_, multiply(block));
      }
      k += depth;
    } while (k < group.end);
  }

  Panels<const T> panels_of_b(Range depth, Range columns) const {
    const int64_t panel = panel_width<T>(isa_);
    if (p_.packed_b != nullptr) {
      return packed_panels(isa_, p_.packed_b + columns.begin * p_.k + depth.begin * panel, p_.k);
    }
    const Matrix<const T> b = p_.b.from(depth.begin, columns.begin);
    if (p_.m <= kTileRows && b.column_stride == 1 && columns.size() % lanes<T>(isa_) == 0) {
      return {b.data, b.row_stride, panel};  // Read once, so a copy would not pay.
    }
    const Panels<T> to = packed_panels(isa_, workspace_, depth.size());
    SAMEBITS_FOR_ISA(isa_, pack(Packing<T>{b, depth.size(), columns.size(), to}));
    return {to.data, to.row_stride, to.panel_stride};
  }

  Isa isa_;
  const Product<T>& p_;
  T* workspace_;
  Workspace<T> offsets_;
};

}  // namespace

template <class T>
int64_t workspace_size(int64_t m, int64_t n, int64_t k) {
  return Workspace<T>(m, n, k).size;
}

template <class T>
void multiply(Isa isa, const Product<T>& product, T* workspace) {
  Product<T> rest = product;
  if (product.m == 1 && product.n >= panel_width<T>(isa) && product.k <= kGroup &&
      product.packed_b == nullptr && (product.b.row_stride == 1 || product.b.column_stride == 1)) {
    T* const row = workspace;
    for (int64_t k = 0; k < product.k; ++k) row[k] = *product.a.at(0, k);
    const int64_t done = product.n / panel_width<T>(isa) * panel_width<T>(isa);
    SAMEBITS_FOR_ISA(
        isa, multiply(RowProduct<T>{done, product.k, row, product.b, product.c, product.bias}));
    rest.n -= done;
    rest.b = product.b.from(0, done);
    rest.c += done;
    rest.bias = product.bias != nullptr ? product.bias + done : nullptr;
  }
  Multiplier<T>(isa, rest, workspace).run();
}

template int64_t workspace_size<float>(int64_t, int64_t, int64_t);
template int64_t workspace_size<double>(int64_t, int64_t, int64_t);
template void multiply(Isa, const Product<float>&, float*);
template void multiply(Isa, const Product<double>&, double*);

}  // namespace samebits::cpu
