#include "samebits/kernels/attention.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/partition.h"
#include "samebits/cpu/simd/attention.h"
#include "samebits/cpu/stored_product.h"
#include "samebits/kernels/memory.h"

namespace samebits::cpu {
namespace {

constexpr int64_t kElementsPerTask = 8192;

// Multiplying by a skipped element changes nothing, unless the other factor is not finite, and then
// it leaves a NaN. So rows whose leaves start together take one plain product, and only those that
// come out with a NaN take the slow way.
template <class T>
void multiply_skipping(Isa isa, const SkippingProductJob& job, int64_t pair, Range rows,
                       T* workspace) {
  Matrix<const T> a = job.a.as<const T>();
  a.data += pair * job.m * job.k;
  const Stored<T> b =
      Stored<T>{{job.b.data, job.b_stride}, job.b_storage}.shifted(job.b.layout.offset(pair));
  const auto span_of = [&](int64_t row) -> numerics::Span {
    if (job.k <= numerics::kLeaf) return {0, job.k};  // One leaf, wherever it starts.
    return find_span(job.k, [&](int64_t j) { return !numerics::is_skipped(*a.at(row, j)); });
  };

  numerics::Span next = span_of(rows.begin);
  for (int64_t row = rows.begin, end = row; row < rows.end; row = end) {
    numerics::Span shared = next;
    for (++end; end < rows.end; ++end) {
      next = span_of(end);
      if (next.first != shared.first) break;
      shared.size = larger(shared.size, next.size);
    }
    multiply(isa,
             StoredProduct<T>{.m = end - row,
                              .n = job.n,
                              .k = shared.size,
                              .a = {a.from(row, shared.first).template as<const void>()},
                              .b = b.from(shared.first, 0),
                              .c = {{job.out_row<T>(pair, row), job.n}}},
             workspace);
  }
  SAMEBITS_FOR_ISA(isa, mend_rows<T>(job, pair, rows));
}

}  // namespace

void run(Context& context, const AttentionRowsJob& job) {
  visit_floating(job.dtype, [&]<class T>(T) {
    parallel_items(
        context, job.batch * job.queries, job.keys, kElementsPerTask, 1,
        [&](Range rows) { SAMEBITS_FOR_ISA(context.isa(), rewrite_rows<T>(job, rows)); });
  });
}

void run(Context& context, const SkippingProductJob& job) {
  const int64_t rows = job.batch * job.m;
  const double work =
      static_cast<double>(job.batch * larger(job.m, 4) * job.n) * static_cast<double>(job.k);
  const auto tasks =
      static_cast<int>(smaller(rows, count_tasks(context.threads(), work, 2 * kProductGrain)));
  visit_floating(job.dtype, [&]<class T>(T) {
    Scratch scratch(context, Device::cpu());
    const int64_t each = workspace_size<T>(job.m, job.n, job.k, job.b_storage);
    T* const workspace = scratch.take<T>(each * tasks);
    parallel(context, tasks, [&](int task) {
      const Range mine = piece(rows, tasks, task);
      for (int64_t pair = mine.begin / job.m; pair * job.m < mine.end; ++pair) {
        const Range part = {larger(mine.begin - pair * job.m, 0),
                            smaller(mine.end - pair * job.m, job.m)};
        multiply_skipping(context.isa(), job, pair, part, workspace + task * each);
      }
    });
  });
}

}  // namespace samebits::cpu
