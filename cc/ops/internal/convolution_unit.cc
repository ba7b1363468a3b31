#include "samebits/ops/internal/convolution_unit.h"

#include "samebits/ops/internal/map.h"

namespace samebits {
namespace {

UnitSteps checked(Call& call, UnitSteps steps, const TensorView& result) {
  SAMEBITS_CHECK(result.rank() == 4 && result.dtype == DType::kFloat32,
                 "convolution_unit: input must be float32 images");
  SAMEBITS_CHECK(!steps.slope == !steps.centre && !steps.offset == !steps.centre,
                 "convolution_unit: centre, slope and offset must be given together");
  for (OptionalView* each : {&steps.centre, &steps.slope, &steps.offset}) {
    if (*each) *each = call.floating("each channel's numbers", **each, {result.size(1), 1, 1});
  }
  if (steps.addend) steps.addend = call.floating("addend", *steps.addend, result.shape);
  return steps;
}

}  // namespace

Ending UnitSteps::ending_for(Call& call, const TensorView& result) const {
  UnitSteps steps = checked(call, *this, result);
  const auto dense = [&](const OptionalView& view) {
    return view ? call.contiguous(*view).data_as<float>() : nullptr;
  };
  if (steps.addend && steps.addend->strides != result.strides) {
    TensorView copy = call.scratch(result.shape);
    copy.strides = result.strides;
    call.copy(*steps.addend, copy);
    steps.addend = copy;
  }
  return {dense(steps.centre),     dense(steps.slope),
          dense(steps.offset),     steps.addend ? steps.addend->data_as<float>() : nullptr,
          result.data_as<float>(), rectifies};
}

void UnitSteps::apply(Call& call, const TensorView& result) const {
  const UnitSteps steps = checked(call, *this, result);
  Map map(call, result.dtype, result.shape, result.strides);
  Map::Value x = map.value(result);
  if (steps.centre && steps.slope && steps.offset) {
    x = map.apply<numerics::Subtract>(x, *steps.centre);
    x = map.apply<numerics::MultiplyAdd>(x, *steps.slope, *steps.offset);
  }
  if (steps.addend) x = map.apply<numerics::Add>(x, *steps.addend);
  if (rectifies) x = map.apply<numerics::Maximum>(x, 0.0);
  map.store(x, result);
  map.run();
}

}  // namespace samebits
