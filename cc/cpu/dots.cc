#include "samebits/cpu/dots.h"

#include <algorithm>

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/simd/dot.h"
#include "samebits/cpu/simd/map.h"
#include "samebits/cpu/stored_product.h"
#include "samebits/cpu/strided.h"
#include "samebits/kernels/memory.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu {
namespace {

using numerics::kGroup;
using numerics::kLeaf;

constexpr int64_t kTermsPerTask = 65536;

// One factor of a dot product, a group at a time.
template <class T>
class Factor {
 public:
  Factor(Isa isa, int64_t stride) : isa_(isa) { from_.layout.strides[0] = stride; }

  // `count` elements side by side, and then zeros up to `padded`.
  const T* read(const Stored<T>& first, int64_t count, int64_t padded) {
    from_.data = first.matrix.data;
    from_.layout.sizes[0] = count;
    if (first.storage != Storage::kPlain) {
      alignas(kAlignment) uint16_t halves[kGroup];
      gather(from_, sizeof(uint16_t), {0, count}, halves);
      SAMEBITS_FOR_ISA(isa_, load_as(first.dtype(), halves, buffer_, count));
    } else if (from_.layout.is_contiguous() && count == padded) {
      return static_cast<const T*>(from_.data);
    } else {
      gather(from_, sizeof(T), {0, count}, buffer_);
    }
    std::fill(buffer_ + count, buffer_ + padded, T{0});
    return buffer_;
  }

 private:
  Isa isa_;
  Strided from_;
  alignas(kAlignment) T buffer_[kGroup];
};

template <class T>
void dots(Context& context, const MatmulJob& job) {
  const Isa isa = context.isa();
  const int64_t each = job.m * job.n;
  const int64_t groups = ceil_div(job.k, kGroup);
  Scratch scratch(context, Device::cpu());
  // Of shape (batch, groups, m, n), so that a group of a factor meets all its partners in the
  // cache.
  T* const sums = scratch.take<T>(job.batch * groups * each);
  const int64_t terms = each * smaller(job.k, kGroup);
  parallel_items(context, job.batch * groups, terms, kTermsPerTask, 1, [&](Range parts) {
    Factor<T> a(isa, job.a.column_stride);
    Factor<T> b(isa, job.b.row_stride);
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      const int64_t first = part % groups * kGroup;
      const int64_t count = smaller(job.k - first, kGroup);
      const int64_t padded = round_up(count, int64_t{kLeaf} * lanes<T>(isa));
      const auto rows = Stored<T>{job.a, job.operands}.shifted(job.a_batch.offset(part / groups));
      const auto columns =
          Stored<T>{job.b, job.operands}.shifted(job.b_batch.offset(part / groups));
      for (int64_t i = 0; i < job.m; ++i) {
        const T* const row = a.read(rows.from(i, first), count, padded);
        for (int64_t j = 0; j < job.n; ++j) {
          const T* const column = b.read(columns.from(first, j), count, padded);
          sums[part * each + i * job.n + j] =
              SAMEBITS_FOR_ISA(isa, dot_of_group(row, column, static_cast<int>(padded / kLeaf)));
        }
      }
    }
  });
  for (int64_t row = 0; row < job.batch * job.m; ++row) {
    const T* const own = sums + row / job.m * groups * each + row % job.m * job.n;
    for (int64_t j = 0; j < job.n; ++j) {
      T total = 0;
      for (int64_t group = 0; group < groups; ++group) total += own[group * each + j];
      if (job.bias != nullptr) total += load_stored<T>(job.bias, job.result, j);
      store_stored(numerics::canonical(total), job.out, job.result, row * job.out_stride + j);
    }
  }
}

}  // namespace

bool is_few_dots(const MatmulJob& job) {
  // The zeros that fill the lanes must not be most of the work, nor the copies of a strided factor.
  const bool contiguous = job.a.column_stride == 1 && job.b.row_stride == 1;
  return job.m * job.n <= (contiguous ? 15 : 2) && job.k >= smaller(job.m * job.n, 8) * 2 * kLeaf;
}

void run_as_dots(Context& context, const MatmulJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) { dots<T>(context, job); });
}

}  // namespace samebits::cpu
