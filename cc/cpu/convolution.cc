// A convolution is the matrix product, with operands that are packed straight from the tensors. The
// lanes of a register are the result's columns or its rows, whichever needs less moving. With
// columns, windows that overlap are not packed at all, but read from a halo.
#include "samebits/kernels/convolution.h"

#include <algorithm>

#include "samebits/cpu/depthwise.h"
#include "samebits/cpu/halos.h"
#include "samebits/cpu/parallel.h"
#include "samebits/cpu/partition.h"
#include "samebits/cpu/patches.h"
#include "samebits/cpu/product.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/pointwise.h"

namespace samebits::cpu {
namespace {

// The most elements of a block of the result or of a halo, and of a copy of some filters.
template <class T>
constexpr int64_t kResultBlock = (int64_t{2} << 20) / sizeof(T);
template <class T>
constexpr int64_t kFilterBlock = (int64_t{4} << 20) / sizeof(T);

// Some lines of a or b, each with the job's whole depth, as either operand of a product.
template <class T>
class Operand final : public Source<T> {
 public:
  Operand(const PatchMatrix<T>& patches, const ConvolutionJob& job, Range lines, bool is_left,
          std::optional<Matrix<T>> copied = {})
      : patches_(patches),
        first_(lines.begin),
        is_left_(is_left),
        turns_(is_left == job.over_positions) {
    const Range depth = {0, job.depth()};
    matrix_ = copied               ? copied
              : job.over_positions ? patches.in_place(depth, lines)
                                   : patches.in_place(lines, depth);
  }

  void copy(Range rows, Range columns, Matrix<T> to) const override {
    Range& lines = is_left_ ? rows : columns;
    lines = {first_ + lines.begin, first_ + lines.end};
    turns_ ? patches_.read(columns, rows, to.transposed()) : patches_.read(rows, columns, to);
  }

  void give_to(Product<T>& product) const {
    if (matrix_) {
      (is_left_ ? product.a : product.b) =
          (turns_ ? matrix_->transposed() : *matrix_).template as<const T>();
    } else {
      (is_left_ ? product.a_source : product.b_source) = this;
    }
  }

 private:
  const PatchMatrix<T>& patches_;
  int64_t first_;
  bool is_left_;
  bool turns_;  // Whether the product's rows are taps.
  std::optional<Matrix<T>> matrix_;
};

template <class T>
class Convolver {
 public:
  Convolver(Isa isa, const ConvolutionJob& job) : isa_(isa), job_(job), unit_(panel_width<T>(isa)) {
    const PatchMatrix<T> a(isa, job.a);
    const PatchMatrix<T> b(isa, job.b);
    const PatchMatrix<T> result(isa, job.result);
    const int64_t depth = larger(job.depth(), 1);
    const bool is_packed = job.packed_b != nullptr;
    copies_filters_ =
        !is_packed && !job.over_positions && b.prefers_all_taps() && depth <= kFilterBlock<T>;
    if (!job.over_positions && job.a.taps() > job.a.channels && depth <= kResultBlock<T> / 8) {
      const Halos& halos =
          halos_.emplace(job.a, kResultBlock<T> / job.a.channels, kResultBlock<T> / 512);
      if (halos.tiles() == 0 || 2 * halos.pixels() * job.a.channels > halos.positions() * depth)
        halos_.reset();
    }
    along_rows_ = !is_packed && cost(a, b, result, true) < cost(a, b, result, false);
    if (along_rows_) halos_.reset();
    if (job.over_positions) {
      columns_ = smaller(job.columns(), kResultBlock<T> / unit_);
      rows_ = kResultBlock<T> / columns_;
    } else {
      columns_ = copies_filters_ ? smaller(kFilterBlock<T> / depth, 512) : 512;
      rows_ = along_rows_ ? 384 : kResultBlock<T> / 512;
    }
    // Blocks that stay within a run of positions are written where they belong.
    const int64_t run = result.run();
    if (run >= 8 * unit_ || (run >= 2 * unit_ && run % lanes<T>(isa) == 0)) run_ = run;
  }

  void run(Context& context) const {
    // With few rows, the time goes into fetching b.
    const double work = static_cast<double>(job_.groups * larger(job_.rows(), 4)) *
                        static_cast<double>(larger(job_.columns(), 4)) *
                        static_cast<double>(larger(job_.depth(), 1));
    const int wanted = count_tasks(context.threads(), work, 2 * kProductGrain);
    const int cuts = count_cuts(wanted, job_.groups);
    Grid grid = along_rows_ ? partition_product(cuts, job_.columns(), job_.rows(), unit_)
                            : partition_product(cuts, job_.rows(), job_.columns(), unit_);
    if (along_rows_) std::swap(grid.rows, grid.columns);
    const int64_t parts = job_.groups * grid.parts();
    const auto tasks = static_cast<int>(smaller(wanted, parts));

    const int64_t m = smaller(job_.rows(), round_up(rows_, unit_));
    const int64_t n = smaller(job_.columns(), round_up(columns_, columns_ < unit_ ? 1 : unit_));
    const int64_t of_result = round_up((m + kGap) * (n + kGap), 16);
    const int64_t of_filters = copies_filters_ ? round_up(n * job_.depth(), 16) : 0;
    const int64_t of_halo = halos_ ? round_up(halos_->pixels() * job_.a.channels, 16) : 0;
    const int64_t each = of_result + of_filters + of_halo +
                         workspace_size<T>(along_rows_ ? n : m, along_rows_ ? m : n, job_.depth());
    Scratch scratch(context, Device::cpu());
    T* const memory = scratch.take<T>(each * tasks);
    int64_t* const starts = halos_ ? scratch.take<int64_t>(halos_->positions()) : nullptr;
    int64_t* const steps = halos_ ? scratch.take<int64_t>(job_.depth()) : nullptr;
    if (halos_) halos_->fill_tables(job_.a.channels, starts, steps);

    parallel(context, tasks, [&](int task) {
      T* const own = memory + task * each;
      const Buffers buffers = {own,
                               own + of_result,
                               own + of_result + of_filters,
                               own + of_result + of_filters + of_halo,
                               starts,
                               steps};
      const Range mine = piece(parts, tasks, task);
      for (int64_t part = mine.begin; part < mine.end; ++part) {
        run_part(part / grid.parts(),
                 piece(job_.rows(), grid.rows, part % grid.parts() / grid.columns, row_unit()),
                 piece(job_.columns(), grid.columns, part % grid.columns, column_unit()), buffers);
      }
    });
  }

 private:
  // Added to the rows of a block, since a power of two would put them all in the same cache sets.
  static constexpr int64_t kGap = 32;

  struct Buffers {
    T* result;
    T* filters;
    T* halo;
    T* product;
    const int64_t* starts;
    const int64_t* steps;
  };

  int64_t row_unit() const { return along_rows_ ? unit_ : 1; }
  int64_t column_unit() const { return along_rows_ || columns_ < unit_ ? 1 : unit_; }

  // Roughly in cycles, for one group.
  double cost(const PatchMatrix<T>& a, const PatchMatrix<T>& b, const PatchMatrix<T>& result,
              bool along_rows) const {
    const auto of_moving = [&](const PatchMatrix<T>& patches, bool along_positions) {
      const int64_t along = along_positions ? patches.position_stride() : patches.tap_stride();
      const int64_t across = along_positions ? patches.tap_stride() : patches.position_stride();
      if (patches.prefers_all_taps()) return along_positions ? 1.0 : 0.6;
      return along == 1 ? 0.3 : along == 2 ? 0.4 : across == 1 ? 0.6 : 1.2;
    };
    // The operand that has the lanes is read along them, and the other along the depth.
    const bool a_along_positions = along_rows != job_.over_positions;
    const auto m = static_cast<double>(job_.rows());
    const auto n = static_cast<double>(job_.columns());
    const auto k = static_cast<double>(job_.depth());
    const int64_t lines = along_rows ? job_.rows() : job_.columns();
    const auto registers = static_cast<double>(ceil_div(lines, lanes<T>(isa_)));
    const double of_a =
        halos_ && !along_rows
            ? static_cast<double>(halos_->tiles() * halos_->pixels() * job_.a.channels) * 0.5
            : m * k * of_moving(a, a_along_positions);
    return registers * (along_rows ? n : m) * k + of_a + n * k * of_moving(b, !a_along_positions) +
           m * n * of_moving(result, along_rows);
  }

  // Calls function(block) on near-equal blocks of about `most` at most.
  template <class Function>
  static void for_each_block(Range range, int64_t most, int64_t unit, const Function& function) {
    const int64_t count = smaller(ceil_div(range.size(), most), ceil_div(range.size(), unit));
    for (int64_t i = 0; i < count; ++i) {
      const Range block = piece(range.size(), count, i, unit);
      function(Range{range.begin + block.begin, range.begin + block.end});
    }
  }

  void run_part(int64_t group, Range all_rows, Range all_columns, const Buffers& buffers) const {
    const PatchMatrix<T> a(isa_, job_.a, group);
    const PatchMatrix<T> b(isa_, job_.b, group);
    const PatchMatrix<T> result(isa_, job_.result, group);
    for_each_block(all_columns, columns_, column_unit(), [&](Range columns) {
      const Operand<T> of_b(b, job_, columns, along_rows_,
                            copy_filters(b, columns, buffers.filters));
      const T* bias = static_cast<const T*>(job_.bias);
      if (bias != nullptr) bias += group * job_.columns() + columns.begin;
      const auto run_rows = [&](Range rows, Product<T> product) {
        if (job_.packed_b != nullptr) {
          product.packed_b = static_cast<const T*>(job_.packed_b) + columns.begin * job_.depth();
          product.ending = job_.ending;
          product.first_column = columns.begin;
        } else {
          of_b.give_to(product);
        }
        run_block(product, bias, result, rows, columns, buffers);
      };
      for (Range rows = {all_rows.begin, all_rows.begin}; rows.end < all_rows.end;) {
        rows = {rows.end, all_rows.end};
        if (halos_) {
          const Product<T> product = read_halo(*halos_, group, rows, buffers);
          run_rows(rows, product);
          continue;
        }
        if (run_ > 0) rows.end = smaller(rows.end, rows.begin - rows.begin % run_ + run_);
        for_each_block(rows, rows_, row_unit(), [&](Range some) {
          const Operand<T> of_a(a, job_, some, !along_rows_);
          Product<T> product;
          of_a.give_to(product);
          run_rows(some, product);
        });
      }
    });
  }

  // Ends the rows with the tile that they start in, and gives a product that has them for its a.
  Product<T> read_halo(const Halos& halos, int64_t group, Range& rows,
                       const Buffers& buffers) const {
    const int64_t tile = halos.tile_of(rows.begin);
    const Range positions = halos.positions_of(tile);
    rows.end = smaller(rows.end, positions.end);
    const Patches halo = halos.halo_of(tile);
    PatchMatrix<T>(isa_, halo, group)
        .read({0, halo.positions()}, {0, halo.channels}, {buffers.halo, halo.channels});
    return {.a = {buffers.halo},
            .a_starts = buffers.starts + (rows.begin - positions.begin),
            .a_steps = buffers.steps};
  }

  // As a matrix that runs the way in which the weight is quickest to read.
  std::optional<Matrix<T>> copy_filters(const PatchMatrix<T>& b, Range filters, T* buffer) const {
    if (!copies_filters_) return std::nullopt;
    const Matrix<T> copy = b.tap_stride() < b.position_stride()
                               ? Matrix<T>{buffer, job_.depth(), 1}
                               : Matrix<T>{buffer, 1, filters.size()};
    b.read(filters, {0, job_.depth()}, copy);
    return copy;
  }

  void run_block(Product<T>& product, const T* bias, const PatchMatrix<T>& result, Range rows,
                 Range columns, const Buffers& buffers) const {
    const auto oriented = [&](Matrix<T> matrix) {
      return along_rows_ ? matrix.transposed() : matrix;
    };
    product.m = (along_rows_ ? columns : rows).size();
    product.n = (along_rows_ ? rows : columns).size();
    product.k = job_.depth();
    product.bias = along_rows_ ? nullptr : bias;
    const std::optional<Matrix<T>> own = result.in_place(rows, columns);
    const bool is_direct = own && oriented(*own).column_stride == 1;
    const Matrix<T> c =
        is_direct ? oriented(*own) : Matrix<T>{buffers.result, round_up(product.n, 16) + 16};
    product.c = c.data;
    product.c_stride = c.row_stride;
    multiply(isa_, product, buffers.product);
    for (int64_t i = 0; along_rows_ && bias != nullptr && i < product.m; ++i) {
      add(bias[i], c.at(i, 0), product.n);
    }
    if (!is_direct) result.write(rows, columns, oriented(c));
  }

  void add(T number, T* row, int64_t count) const {
    alignas(kAlignment) T repeated[Argument<T>::kRepeats];
    std::ranges::fill(repeated, number);
    const Argument<T> arguments[] = {{row, -1}, {repeated, 0}};
    constexpr int kAdd = numerics::PointwiseFormulas::index_of<numerics::Add>();
    SAMEBITS_FOR_ISA(isa_, map(kAdd, arguments, row, count));
  }

  Isa isa_;
  const ConvolutionJob& job_;
  int64_t unit_;
  bool along_rows_;      // Whether the lanes are rows of the result.
  bool copies_filters_;  // Whether each block's part of b is first copied to a matrix.
  int64_t rows_;         // Of a block. No result depends on these.
  int64_t columns_;
  int64_t run_ = 0;
  std::optional<Halos> halos_;
};

}  // namespace

void run(Context& context, const ConvolutionJob& job) {
  if (job.packed_b == nullptr && run_depthwise(context, job)) return;
  visit_floating(job.dtype, [&]<class T>(T) { Convolver<T>(context.isa(), job).run(context); });
}

}  // namespace samebits::cpu
