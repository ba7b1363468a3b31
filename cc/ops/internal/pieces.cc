#include "samebits/ops/internal/pieces.h"

#include <algorithm>
#include <bit>

#include "samebits/kernels/range.h"
#include "samebits/numerics/sum.h"

namespace samebits {

Pieces::Pieces(Call& call, const RowShape& shape) : call_(call), whole_(shape), most_(shape) {
  if (!is_half(call.storage())) return;
  // However long the rows are, a piece has enough of them to keep the device busy.
  const bool on_cuda = call.device().is_cuda();
  const int64_t workers = on_cuda ? 256 : call.context().threads();
  const int64_t rows = workers * larger((int64_t{1} << 15) / shape.size, 1);
  most_.inner = smaller(shape.inner, larger(rows, 32 * workers));
  auto outer = static_cast<int64_t>(std::bit_ceil<uint64_t>(rows / most_.inner));
  if (shape.by_lane) outer = std::clamp<int64_t>(outer, numerics::kSumLanes, numerics::kSumBlock);
  most_.outer = smaller(outer, shape.outer);
}

bool Pieces::next() {
  for (int i = 0; i < count_; ++i) {
    const Staged& each = staged_[i];
    if (each.written != nullptr) call_.convert(view_of(each.buffer), part_of(each.written));
  }
  count_ = 0;
  if (piece_.size > 0) column_ += most_.inner;
  if (column_ >= whole_.inner) {
    column_ = 0;
    first_ += most_.outer;
  }
  piece_ = {smaller(most_.outer, whole_.outer - first_), whole_.size,
            smaller(most_.inner, whole_.inner - column_), whole_.by_lane};
  return piece_.outer > 0;
}

void* Pieces::stage(const TensorView& view, bool is_written) {
  if (!is_half(view.dtype)) {
    return static_cast<char*>(view.data) + first_ * whole_.size * size_of(view.dtype);
  }
  Staged& each = staged_[count_++];
  if (each.buffer == nullptr)
    each.buffer = call_.scratch({most_.outer, most_.size, most_.inner}).data;
  each.written = is_written ? view.data : nullptr;
  if (!is_written) call_.convert(part_of(view.data), view_of(each.buffer));
  return each.buffer;
}

TensorView Pieces::part_of(void* whole) const {
  return TensorView(whole, call_.storage(), {whole_.outer, whole_.size, whole_.inner},
                    call_.device())
      .narrow(0, first_, piece_.outer)
      .narrow(2, column_, piece_.inner);
}

TensorView Pieces::view_of(void* buffer) const {
  return {buffer, DType::kFloat32, {piece_.outer, piece_.size, piece_.inner}, call_.device()};
}

}  // namespace samebits
