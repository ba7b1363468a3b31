#include "samebits/ops/internal/packed.h"

#include "samebits/cpu/parallel.h"
#include "samebits/cpu/product.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

bool PackedWeight::suits(const TensorView& weight) {
  // With fewer outputs, most of a panel would be padding.
  return !weight.device.is_cuda() && weight.dtype == DType::kFloat32 && weight.rank() >= 2 &&
         weight.size(0) >= 32 && weight.numel() > 0;
}

PackedWeight::PackedWeight(Context& context, const TensorView& weight) : isa_(context.isa()) {
  Call call(context, "pack");
  // A dot product runs over a kernel's offsets, and within an offset over the channels.
  TensorView taps = call.floating("weight", weight);
  for (int dim = 1; dim + 1 < taps.rank(); ++dim) taps = taps.transpose(dim, dim + 1);
  const int64_t n = taps.size(0);
  const int64_t k = taps.numel() / n;
  if (taps.rank() > 2) taps = call.contiguous(taps).reshape({n, k});

  const int64_t width = cpu::panel_width<float>(isa_);
  const int64_t count = ceil_div(n, width);
  panels_ = call.empty({count, k, width});
  const Matrix<const float> from = {taps.data_as<float>(), taps.stride(1), taps.stride(0)};
  const auto tasks = static_cast<int>(smaller(context.threads(), 1 + count * k / 1024));
  cpu::parallel(context, tasks, [&](int task) {
    const Range mine = piece(count, tasks, task);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      using namespace cpu;
      const Packing<float> packing = {
          from.from(0, i * width), k, smaller(width, n - i * width),
          packed_panels(isa_, static_cast<float*>(panels_.data) + i * k * width, k)};
      SAMEBITS_FOR_ISA(isa_, pack(packing));
    }
  });
  outline_ = TensorView(panels_.data, weight.dtype, {}).expand(weight.shape);
}

}  // namespace samebits
