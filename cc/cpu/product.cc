#include "samebits/cpu/product.h"

#include <algorithm>

#include "samebits/cpu/caches.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu {
namespace {

using numerics::kGroup;

// A panel of b stays in the L1 cache while a band of a's rows passes over it from the L2 cache, and
// a block of b waits for the next band. No result depends on these sizes.
constexpr int64_t kDepth = int64_t{2} * numerics::kLeaf;
template <class T>
constexpr int64_t kBand = 384 / sizeof(T);
template <class T>
constexpr int64_t kWidth = 4096 / sizeof(T);

// For a band whose part of c stays in the cache: one leaf, if only that leaves the L1 cache room to
// spare beside a panel.
int64_t depth_for(Isa isa) {
  const int64_t leaf = numerics::kLeaf * panel_width<float>(isa) * int64_t{sizeof(float)};
  return caches().first * 2 / 3 / leaf == 1 ? numerics::kLeaf : kDepth;
}

// A multiple of every instruction set's panel.
template <class T>
constexpr int64_t kWidestPanel = panel_width<T>(Isa::kAvx512);

// The stride of a copy of a. A power of two would put all its rows in the same cache sets.
constexpr int64_t kCopiedStride = kDepth + 16;

// Past one group, the sum of the earlier groups is set aside for this many elements at a time.
template <class T>
constexpr int64_t kSetAside = (int64_t{2} << 20) / sizeof(T);

template <class T>
struct Workspace {
  Workspace(int64_t m, int64_t n, int64_t k)
      : a(smaller(k, kDepth) * smaller(round_up(n, kWidestPanel<T>), kWidth<T>)),
        earlier_groups(a + larger(smaller(m, kBand<T>) * kCopiedStride,
                                  smaller(m, kFewRows) * smaller(k, kGroup))),
        size(round_up(earlier_groups + (k > kGroup ? smaller(m * n, kSetAside<T>) : 0), 16)) {}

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
    if (p_.m == 0 || p_.n == 0) return;
    const int64_t widest = p_.backwards  ? kWidth<T> / 4
                           : streams_b() ? kSetAside<T> / kFewRows
                                         : kWidth<T>;
    const int64_t blocks = ceil_div(p_.n, widest);
    const int64_t height = p_.k > kGroup ? kSetAside<T> / smaller(p_.n, widest) : p_.m;
    for (int64_t row = 0; row < p_.m; row += height) {
      for (int64_t i = 0; i < blocks; ++i) {
        add_groups({row, smaller(p_.m, row + height)},
                   piece(p_.n, blocks, p_.backwards ? blocks - 1 - i : i, kWidestPanel<T>));
      }
    }
  }

 private:
  T* c_at(int64_t row, int64_t column) const { return p_.c + row * p_.c_stride + column; }
  const T* bias_at(int64_t column) const { return p_.bias != nullptr ? p_.bias + column : nullptr; }

  bool has_plain_a() const { return p_.a_source == nullptr && p_.a_starts == nullptr; }

  // Whether the tiles read b's rows where they lie. That pays for a few tiles of wide panels.
  bool reads_b_in_tiles() const {
    return isa_ == Isa::kAvx512 && p_.m > 1 && p_.m <= int64_t{4} * kTileRows && has_plain_a() &&
           p_.packed_b == nullptr && p_.b_source == nullptr && p_.b.column_stride == 1;
  }

  // Whether b is read once where it lies, as a copy would not pay.
  bool streams_b() const {
    return p_.m <= kFewRows && !reads_b_in_tiles() && p_.packed_b == nullptr && has_plain_a() &&
           p_.b_source == nullptr && (p_.b.row_stride == 1 || p_.b.column_stride == 1);
  }

  void add_groups(Range rows, Range columns) const {
    add_leaves(rows, columns, {0, smaller(p_.k, kGroup)});
    if (p_.k <= kGroup) return;
    // This is one addition in 4096, so plain loops do.
    T* const earlier = workspace_ + offsets_.earlier_groups;
    const int64_t width = columns.size();
    const auto add_to_c = [&](const T* addend, int64_t stride) {
      for (int64_t r = 0; r < rows.size(); ++r) {
        T* const c = c_at(rows.begin + r, columns.begin);
        for (int64_t j = 0; j < width; ++j) {
          c[j] = numerics::canonical(addend[r * stride + j] + c[j]);
        }
      }
    };
    for (int64_t k = kGroup; k < p_.k; k += kGroup) {
      for (int64_t r = 0; r < rows.size(); ++r) {
        std::copy_n(c_at(rows.begin + r, columns.begin), width, earlier + r * width);
      }
      add_leaves(rows, columns, {k, smaller(p_.k, k + kGroup)});
      add_to_c(earlier, width);
    }
    if (p_.bias != nullptr) add_to_c(bias_at(columns.begin), 0);
    if constexpr (std::is_same_v<T, float>) {
      if (p_.ending == nullptr) return;
      const Matrix<T> sums = {c_at(rows.begin, columns.begin), p_.c_stride};
      const int64_t first = p_.first_column + columns.begin;
      SAMEBITS_FOR_ISA(isa_, end_sums(*p_.ending, sums, rows.size(), {first, first + width}));
    }
  }

  void add_leaves(Range rows, Range columns, Range group) const {
    if (streams_b()) columns.begin += stream(columns, group);
    if (columns.size() == 0) return;
    if (goes_by_panels(rows)) return add_by_panels(rows, columns, group);
    // A single tile of rows reads each packed panel once, and does so fastest from end to end.
    const bool whole =
        p_.packed_b != nullptr && p_.m <= kTileRows && p_.a.column_stride == 1 && has_plain_a();
    const int64_t bands = ceil_div(rows.size(), kBand<T>);
    const int64_t depth = whole ? kGroup : bands > 1 ? kDepth : depth_for(isa_);
    int64_t k = group.begin;
    do {
      for (int64_t i = 0; i < bands; ++i) {
        const Range band = piece(rows.size(), bands, i, kTileRows);
        add_band({rows.begin + band.begin, rows.begin + band.end}, columns,
                 {k, smaller(k + depth, group.end)}, i == 0, bands > 1);
      }
      k += depth;
    } while (k < group.end);
  }

  // Whether both operands are read where they lie.
  bool goes_by_panels(Range rows) const {
    const bool reads_a = p_.a_starts != nullptr ? rows.size() >= kLeastListedRows
                                                : has_plain_a() && p_.a.column_stride == 1;
    return p_.packed_b != nullptr && reads_a && p_.m > kTileRows && p_.k > 0;
  }

  // A band of a stays in the L2 cache with its whole depth, and b passes it from end to end. So
  // each part of c is finished while it is in the cache.
  void add_by_panels(Range rows, Range columns, Range group) const {
    const int64_t fitting = caches().second * 2 / 5 / (group.size() * int64_t{sizeof(T)});
    const int64_t bands = ceil_div(rows.size(), std::clamp<int64_t>(fitting, 60, 192));
    const int64_t width = panel_width<T>(isa_);
    const int64_t depth = depth_for(isa_);
    for (int64_t i = 0; i < bands; ++i) {
      const Range band = piece(rows.size(), bands, i, kTileRows);
      for (int64_t column = columns.begin; column < columns.end; column += width) {
        for (int64_t k = group.begin; k < group.end; k += depth) {
          add_band({rows.begin + band.begin, rows.begin + band.end},
                   {column, smaller(column + width, columns.end)},
                   {k, smaller(k + depth, group.end)}, true, false);
        }
      }
    }
  }

  // Does the whole panels among `columns`, and returns how many columns those are.
  int64_t stream(Range columns, Range group) const {
    const int64_t count = columns.size() - columns.size() % panel_width<T>(isa_);
    if (count == 0) return 0;
    T* const a = workspace_ + offsets_.a;
    for (int64_t r = 0; r < p_.m; ++r) {
      for (int64_t k = 0; k < group.size(); ++k) a[k * p_.m + r] = *p_.a.at(r, group.begin + k);
    }
    const RowProduct<T> product = {.columns = count,
                                   .depth = group.size(),
                                   .a = a,
                                   .b = p_.b.from(group.begin, columns.begin),
                                   .c = c_at(0, columns.begin),
                                   .bias = p_.k <= kGroup ? bias_at(columns.begin) : nullptr,
                                   .rows = p_.m,
                                   .c_stride = p_.c_stride};
    SAMEBITS_FOR_ISA(isa_, multiply(product));
    return count;
  }

  // The first band of a block packs b, and keeps it all if other bands follow.
  void add_band(Range rows, Range columns, Range depth, bool first, bool keep) const {
    const bool is_listed = p_.a_starts != nullptr && rows.size() >= kLeastListedRows;
    const Matrix<const T> a = is_listed ? p_.a : band_of_a(rows, depth, columns.size());
    const auto add = [&](Range some, Panels<const T> b, const T* next = nullptr) {
      const Block<T> block = {
          .rows = rows.size(),
          .columns = some.size(),
          .depth = depth.size(),
          .a = a.data,
          .a_stride = a.row_stride,
          .b = b,
          .c = c_at(rows.begin, some.begin),
          .c_stride = p_.c_stride,
          .resume = depth.begin % kGroup > 0,
          .finish = p_.k <= kGroup && depth.end == p_.k,
          .bias = bias_at(some.begin),
          .a_starts = is_listed ? p_.a_starts + rows.begin : nullptr,
          .a_steps = is_listed ? p_.a_steps + depth.begin : nullptr,
          .source = next,
          .source_stride = p_.b.column_stride == 1 ? p_.b.row_stride : p_.b.column_stride,
          .ending = p_.ending,
          .first_column = p_.first_column + some.begin};
      SAMEBITS_FOR_ISA(isa_, multiply(block));
    };
    if (p_.packed_b != nullptr) {
      const int64_t start = columns.begin * p_.k + depth.begin * panel_width<T>(isa_);
      return add(columns, packed_panels(isa_, p_.packed_b + start, p_.k));
    }
    if (reads_b_in_tiles() && depth.size() > 0) {
      const int64_t panel = panel_width<T>(isa_);
      const Range whole = {columns.begin, columns.end - columns.size() % panel};
      add(whole, {p_.b.at(depth.begin, columns.begin), p_.b.row_stride, panel});
      if (whole.end == columns.end) return;
      columns.begin = whole.end;
    }
    if (!first) return add(columns, packed_panels<const T>(isa_, workspace_, depth.size()));
    // Contiguous rows are best read whole, unless a lone band can use each wide panel while it is
    // in the L1 cache, and fetch the next meanwhile.
    const bool by_rows =
        p_.b_source == nullptr && p_.b.column_stride == 1 && (keep || isa_ != Isa::kAvx512);
    const int64_t width = by_rows ? columns.size() : panel_width<T>(isa_);
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      const Range slice = {column, smaller(column + width, columns.end)};
      T* const to = workspace_ + (keep ? (column - columns.begin) * depth.size() : 0);
      pack_b(depth, slice, to);
      const bool has_next = p_.b_source == nullptr && slice.end < p_.n && depth.size() > 0 && !keep;
      add(slice, packed_panels<const T>(isa_, to, depth.size()),
          has_next ? p_.b.at(depth.begin, slice.end) : nullptr);
    }
  }

  void pack_b(Range depth, Range columns, T* to) const {
    if (p_.b_source == nullptr) {
      const Packing<T> packing = {p_.b.from(depth.begin, columns.begin), depth.size(),
                                  columns.size(), packed_panels(isa_, to, depth.size())};
      return SAMEBITS_FOR_ISA(isa_, pack(packing));
    }
    const int64_t panel = panel_width<T>(isa_);
    // Stale numbers in the last register reach no result, but subnormal ones would be slow.
    if (columns.size() % lanes<T>(isa_) != 0) std::fill_n(to, depth.size() * panel, T(0));
    p_.b_source->copy(depth, columns, {to, panel});
  }

  void copy_listed(Range rows, Range depth, Matrix<T> to) const {
    for (int64_t r = 0; r < rows.size(); ++r) {
      const T* const row = p_.a.data + p_.a_starts[rows.begin + r];
      for (int64_t k = 0; k < depth.size(); ++k) *to.at(r, k) = row[p_.a_steps[depth.begin + k]];
    }
  }

  // With contiguous rows. Rows that lie far apart are copied too, if many panels will read them.
  Matrix<const T> band_of_a(Range rows, Range depth, int64_t columns) const {
    if (!has_plain_a()) {
      const Matrix<T> to = {workspace_ + offsets_.a, kCopiedStride};
      p_.a_source != nullptr ? p_.a_source->copy(rows, depth, to) : copy_listed(rows, depth, to);
      return to.template as<const T>();
    }
    const Matrix<const T> a = p_.a.from(rows.begin, depth.begin);
    const bool pays = p_.m > kBand<T> && columns >= kWidth<T> / 2 && a.row_stride > kCopiedStride;
    if (a.column_stride == 1 && !pays) return a;
    const Panels<T> copy = {workspace_ + offsets_.a, kCopiedStride, panel_width<T>(isa_)};
    SAMEBITS_FOR_ISA(isa_, pack(Packing<T>{a, rows.size(), depth.size(), copy}));
    return {copy.data, kCopiedStride};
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
  Multiplier<T>(isa, product, workspace).run();
}

template int64_t workspace_size<float>(int64_t, int64_t, int64_t);
template int64_t workspace_size<double>(int64_t, int64_t, int64_t);
template void multiply(Isa, const Product<float>&, float*);
template void multiply(Isa, const Product<double>&, double*);

}  // namespace samebits::cpu
