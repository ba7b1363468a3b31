#include "samebits/kernels/matmul.h"

#include <numeric>

#include "samebits/cpu/dots.h"
#include "samebits/cpu/parallel.h"
#include "samebits/cpu/partition.h"
#include "samebits/cpu/product.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/stored_product.h"
#include "samebits/kernels/memory.h"

namespace samebits::cpu {
namespace {

// Each task takes whole parts of the output and packs for itself, so tasks never meet.
template <class T>
void matmul(Context& context, const MatmulJob& job) {
  const Isa isa = context.isa();
  const int64_t unit = panel_width<T>(isa);
  // With few rows, the time goes into fetching b.
  const double work = static_cast<double>(job.batch * larger(job.m, 4)) *
                      static_cast<double>(job.n) * static_cast<double>(larger(job.k, 1));
  const int wanted = count_tasks(context.threads(), work, 2 * kProductGrain);
  // A long batch shares out evenly as it is. A short one is cut until it does.
  const auto cuts = static_cast<int>(wanted / std::gcd<int64_t>(wanted, job.batch));
  const Grid grid =
      partition_product(job.batch >= int64_t{8} * wanted ? 1 : cuts, job.m, job.n, unit);
  const int64_t parts = job.batch * grid.parts();
  const auto tasks = static_cast<int>(smaller(wanted, parts));

  Scratch scratch(context, Device::cpu());
  const int64_t each = workspace_size<T>(
      ceil_div(job.m, grid.rows), piece(job.n, grid.columns, 0, unit).size(), job.k, job.operands);
  T* const workspace = scratch.take<T>(each * tasks);

  const Stored<T> a = {job.a, job.operands};
  const Stored<T> b = {job.b, job.operands};
  const Stored<T> bias = {{job.bias}, job.result};
  const Stored<T, void> out = {{job.out, job.out_stride}, job.result};
  parallel(context, tasks, [&](int task) {
    const Range mine = piece(parts, tasks, task);
    for (int64_t part = mine.begin; part < mine.end; ++part) {
      const int64_t pair = part / grid.parts();
      const Range rows = piece(job.m, grid.rows, part % grid.parts() / grid.columns);
      const Range columns = piece(job.n, grid.columns, part % grid.columns, unit);
      if (job.packed_b != nullptr) {
        const Product<T> product = {
            .m = rows.size(),
            .n = columns.size(),
            .k = job.k,
            .a = job.a.as<const T>().from(rows.begin, 0),
            .packed_b = static_cast<const T*>(job.packed_b) + columns.begin * job.k,
            .bias = job.bias != nullptr ? static_cast<const T*>(job.bias) + columns.begin : nullptr,
            .c = static_cast<T*>(job.out) + rows.begin * job.out_stride + columns.begin,
            .c_stride = job.out_stride};
        multiply(isa, product, workspace + task * each);
        continue;
      }
      const StoredProduct<T> product = {
          .m = rows.size(),
          .n = columns.size(),
          .k = job.k,
          .a = a.shifted(job.a_batch.offset(pair)).from(rows.begin, 0),
          .b = b.shifted(job.b_batch.offset(pair)).from(0, columns.begin),
          .bias = job.bias != nullptr ? bias.shifted(columns.begin).matrix.data : nullptr,
          .c = out.from(pair * job.m + rows.begin, columns.begin)};
      multiply(isa, product, workspace + task * each);
    }
  });
}

}  // namespace

void run(Context& context, const MatmulJob& job) {
  if (job.packed_b == nullptr && is_few_dots(job)) return run_as_dots(context, job);
  visit_floating(job.dtype, [&]<class T>(T) { matmul<T>(context, job); });
}

}  // namespace samebits::cpu
