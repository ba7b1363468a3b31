#include "samebits/ops/internal/reduction.h"

#include <algorithm>
#include <functional>

#include "samebits/kernels/reduce.h"
#include "samebits/ops/internal/map_sum.h"

namespace samebits {
namespace {

// A view with its dims in three groups: kept, reduced, kept. Dims of size 1 are left out.
struct Arranged {
  // The last group gets the last `inner_dims` kept dims. With `any_order`, the reduced dims are
  // taken as they lie in memory.
  Arranged(const TensorView& input, const ReducedDims& dims, bool any_order, int inner_dims)
      : view(input.data, input.dtype, {}, {}, input.device) {
    Dims kept;
    Dims reduced;
    for (int dim = 0; dim < input.rank(); ++dim) {
      if (input.size(dim) != 1) (dims.has(dim) ? reduced : kept).push_back(dim);
    }
    if (any_order) {
      std::ranges::sort(reduced, std::greater(),
                        [&](int64_t dim) { return input.stride(static_cast<int>(dim)); });
    }
    const auto append = [&](const int64_t* first, const int64_t* last) {
      int64_t count = 1;
      for (; first != last; ++first) {
        view.shape.push_back(input.size(static_cast<int>(*first)));
        view.strides.push_back(input.stride(static_cast<int>(*first)));
        count *= view.shape[-1];
      }
      return count;
    };
    const int64_t* const cut = kept.end() - std::min(inner_dims, kept.size());
    outer = append(kept.begin(), cut);
    append(reduced.begin(), reduced.end());
    inner = append(cut, kept.end());
  }

  TensorView view;
  int64_t outer = 1;
  int64_t inner = 1;
};

// Reduces columns where the memory runs along kept dims, and rows otherwise.
Arranged arrange(Call& call, const TensorView& input, const ReducedDims& dims, bool any_order) {
  const Arranged rows(input, dims, any_order, 0);
  if (rows.outer == 1 || rows.view.is_contiguous()) return rows;
  for (int inner_dims = 1; inner_dims <= input.rank(); ++inner_dims) {
    const Arranged candidate(input, dims, any_order, inner_dims);
    if (candidate.view.is_contiguous()) return candidate;
  }
  Arranged copied(input, dims, any_order, 1);
  if (copied.view.stride(-1) != 1 || copied.inner < 8) return rows;
  copied.view = call.contiguous(copied.view);
  return copied;
}

}  // namespace

ReducedDims::ReducedDims(const Call& call, const Dims& shape, const Dims& dims) : shape_(shape) {
  for (const int64_t dim : dims) {
    const int wrapped = wrap_dim(call.name(), dim, std::max(shape.size(), 1));
    SAMEBITS_CHECK(!has(wrapped), call.name(), ": dim ", wrapped, " appears twice in ", dims);
    mask_ |= 1U << wrapped;
  }
  if (dims.empty()) mask_ = ~0U;
  Dims sizes;
  for (int dim = 0; dim < shape.size(); ++dim) sizes.push_back(has(dim) ? shape[dim] : 1);
  terms_ = numel(sizes);
}

Dims ReducedDims::result_shape(bool keepdim) const {
  Dims shape;
  for (int dim = 0; dim < shape_.size(); ++dim) {
    if (!has(dim) || keepdim) shape.push_back(has(dim) ? 1 : shape_[dim]);
  }
  return shape;
}

int reduction_of_blocks(int reduction) {
  using numerics::Reductions;
  int index = 0;
  Reductions::visit(reduction, [&]<class Reduction>(Reduction) {
    index = Reductions::index_of<typename Reduction::OfBlocks>();
  });
  return index;
}

void reduce_into(Call& call, int reduction, const TensorView& input, const ReducedDims& dims,
                 const TensorView& out) {
  if (input.numel() == 0) return call.zero(out);
  if (is_half(input.dtype)) return reduce_half_into(call, reduction, input, dims, out);
  bool any_order = false;
  numerics::Reductions::visit(
      reduction, [&]<class Reduction>(Reduction) { any_order = Reduction::kAnyOrder; });
  const Arranged first = arrange(call, input, dims, any_order);
  ReduceJob job{.reduction = reduction,
                .dtype = input.dtype,
                .outer = first.outer,
                .size = dims.terms(),
                .inner = first.inner,
                .input = {first.view.data, Layout(first.view.shape, first.view.strides)}};
  while (job.size > numerics::kSumBlock) {
    const int64_t blocks = numerics::count_blocks(job.size);
    job.out = call.scratch({job.outer, blocks, job.inner}, job.dtype).data;
    call.run(job);
    job.size = blocks;
    job.input = {job.out, Layout({job.outer * blocks * job.inner}, {1})};
    job.reduction = reduction_of_blocks(reduction);
  }
  const TensorView totals = for_totals(call, out);
  job.out = totals.data;
  call.run(job);
  if (totals.data != out.data) call.convert(totals, out);
}

}  // namespace samebits
