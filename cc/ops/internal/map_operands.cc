#include "samebits/ops/internal/map_operands.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "samebits/numerics/elements.h"

namespace samebits {
namespace {

DType promoted(std::span<const Operand> operands, DType fallback) {
  std::optional<DType> best[2];  // Of the tensors that have dims, and of those that have none.
  for (const Operand& operand : operands) {
    const auto* const view = std::get_if<TensorView>(&operand);
    if (view == nullptr || info(view->dtype).kind != DTypeKind::kFloat) continue;
    std::optional<DType>& known = best[view->rank() > 0 ? 0 : 1];
    const DType other = known.value_or(view->dtype);
    known = other == view->dtype ? other : std::max({other, view->dtype, DType::kFloat32});
  }
  return best[0].value_or(best[1].value_or(fallback));
}

// The one element of a CPU tensor, as a program of this dtype would load it.
double number_of(const TensorView& view, DType dtype) {
  SAMEBITS_CHECK_AS(kType, view.data != nullptr && info(view.dtype).kind != DTypeKind::kComplex,
                    "map: an operand must hold a real number, got ", view.dtype);
  double number = 0;
  numerics::RealElements::visit(static_cast<int>(view.dtype), [&](auto element) {
    std::memcpy(&element, view.data, sizeof(element));
    number = dtype == DType::kFloat32 ? numerics::convert<float>(element)
                                      : numerics::convert<double>(element);
  });
  return number;
}

}  // namespace

MapOperands::MapOperands(Call& call, std::span<Operand> operands, std::optional<DType> dtype,
                         DType fallback)
    : operands_(operands), storage_(dtype ? *dtype : promoted(operands, fallback)) {
  SAMEBITS_CHECK_AS(kType, info(storage_).kind == DTypeKind::kFloat, call.name(),
                    ": arithmetic is in a floating dtype, got ", storage_);
  const bool on_cuda = std::ranges::any_of(operands, [](const Operand& operand) {
    const auto* const view = std::get_if<TensorView>(&operand);
    return view != nullptr && view->device.is_cuda();
  });
  bool is_first = true;
  for (Operand& operand : operands) {
    auto* const view = std::get_if<TensorView>(&operand);
    if (view == nullptr) continue;
    if (on_cuda && !view->device.is_cuda() && view->rank() == 0) {
      operand = number_of(*view, arithmetic_of(storage_));
      continue;
    }
    *view = call.operand(is_first ? "input" : "other", *view);
    if (std::exchange(is_first, false)) {
      shape_ = view->shape;
    } else if (view->shape != shape_) {
      const std::optional<Dims> both = Call::broadcast(shape_, view->shape);
      SAMEBITS_CHECK(both.has_value(), call.name(), ": the shapes of input ", shape_, " and other ",
                     view->shape, " do not broadcast");
      shape_ = *both;
    }
  }
}

Dims MapOperands::strides() const {
  const int rank = shape_.size();
  const auto is_row_major = [&](const Operand& operand) {
    const auto* const view = std::get_if<TensorView>(&operand);
    return view == nullptr || (view->shape == shape_ && view->is_contiguous());
  };
  if (rank < 2 || std::ranges::all_of(operands_, is_row_major)) return contiguous_strides(shape_);

  // Positive if dim `a` belongs outside dim `b`, and zero if no operand says. Both count from the
  // end.
  const auto compare = [&](int a, int b) {
    for (const Operand& operand : operands_) {
      const auto* const view = std::get_if<TensorView>(&operand);
      if (view == nullptr) continue;
      const auto stride = [&](int dim) {
        const bool is_broadcast = -dim > view->rank() || view->size(dim) != shape_[dim];
        return is_broadcast ? 0 : std::abs(view->stride(dim));
      };
      if (stride(a) == 0 || stride(b) == 0) continue;
      if (stride(a) != stride(b)) return stride(a) > stride(b) ? 1 : -1;
      if (shape_[a] > shape_[b]) return 1;
    }
    return 0;
  };
  // Innermost first. The order is not total, so the result depends on this very way of sorting.
  int order[kMaxRank];
  for (int next = 0; next < rank; ++next) {
    order[next] = -1 - next;
    for (int place = next, inner = next - 1; inner >= 0; --inner) {
      const int verdict = compare(order[inner], order[place]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[inner], order[std::exchange(place, inner)]);
    }
  }
  Dims strides = shape_;
  static_cast<void>(numel(shape_));  // Which throws before a stride can overflow.
  for (int64_t i = 0, stride = 1; i < rank; stride *= std::max<int64_t>(shape_[order[i++]], 1)) {
    strides[order[i]] = stride;
  }
  return strides;
}

std::span<const Map::Value> add_operands(std::span<const Operand> operands, Map& map,
                                         Map::Value* values) {
  for (size_t i = 0; i < operands.size(); ++i) {
    values[i] = std::visit([&](const auto& each) { return map.value(each); }, operands[i]);
  }
  return {values, operands.size()};
}

}  // namespace samebits
