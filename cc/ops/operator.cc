#include "samebits/ops/operator.h"

#include <algorithm>
#include <array>
#include <limits>
#include <sstream>

#include "samebits/kernels/float_mode.h"

namespace samebits {

Operator::Operator(const char* name, std::string_view parameters, size_t count) : name_(name) {
  std::istringstream words{std::string(parameters)};
  for (std::string word; words >> word;) parameters_.push_back(word);
  SAMEBITS_CHECK(parameters_.size() == count, name, " has ", count, " parameters, but ",
                 parameters_.size(), " names for them");
}

void Operator::check_count(size_t arguments) const {
  SAMEBITS_CHECK_AS(kType, arguments <= parameters_.size(), name_, ": takes at most ",
                    parameters_.size(), " arguments, got ", arguments);
}

template <class T>
const T& Operator::expect(const Value& value, size_t index, const char* expected) const {
  constexpr std::array<const char*, std::variant_size_v<Value>> kKinds = {
      "None",    "a tensor",           "a bool",   "an integer",
      "a float", "a list of integers", "a string", "an integer"};
  SAMEBITS_CHECK_AS(kType, std::holds_alternative<T>(value), name_, ": ", parameters_[index],
                    " must be ", expected, ", got ", kKinds[value.index()]);
  return std::get<T>(value);
}

template <class T>
T Operator::integer(const Value& value, size_t index) const {
  using Limits = std::numeric_limits<T>;
  const auto* const large = std::get_if<LargeInteger>(&value);
  const Int128 exact = large ? large->value : expect<int64_t>(value, index, "an integer");
  SAMEBITS_CHECK(Limits::min() <= exact && exact <= Limits::max(), name_, ": ", parameters_[index],
                 " must lie in [", Limits::min(), ", ", Limits::max(), "], got ", Scalar(exact));
  return static_cast<T>(exact);
}

TensorView Operator::convert(const Value& value, size_t index,
                             std::type_identity<TensorView>) const {
  return expect<Tensor>(value, index, "a tensor or an array");
}

bool Operator::convert(const Value& value, size_t index, std::type_identity<bool>) const {
  return !std::holds_alternative<std::monostate>(value) && expect<bool>(value, index, "a bool");
}

int64_t Operator::convert(const Value& value, size_t index, std::type_identity<int64_t>) const {
  return integer<int64_t>(value, index);
}

uint64_t Operator::convert(const Value& value, size_t index, std::type_identity<uint64_t>) const {
  return integer<uint64_t>(value, index);
}

Scalar Operator::convert(const Value& value, size_t index, std::type_identity<Scalar>) const {
  if (const auto* small = std::get_if<int64_t>(&value)) return *small;
  if (const auto* large = std::get_if<LargeInteger>(&value)) return large->value;
  return expect<double>(value, index, "a number");
}

double Operator::convert(const Value& value, size_t index, std::type_identity<double>) const {
  if (const auto* real = std::get_if<double>(&value)) return *real;
  const FloatMode mode;  // An integer may have to be rounded.
  return convert(value, index, std::type_identity<Scalar>()).real();
}

Dims Operator::convert(const Value& value, size_t index, std::type_identity<Dims>) const {
  if (std::holds_alternative<int64_t>(value) || std::holds_alternative<LargeInteger>(value)) {
    return {integer<int64_t>(value, index)};
  }
  return expect<Dims>(value, index, "an integer or a list of integers");
}

std::string_view Operator::convert(const Value& value, size_t index,
                                   std::type_identity<std::string_view>) const {
  return expect<std::string>(value, index, "a string");
}

Operand Operator::convert(const Value& value, size_t index, std::type_identity<Operand>) const {
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? 1.0 : 0.0;
  return convert(value, index, std::type_identity<double>());
}

const Operator& find_operator(std::string_view name) {
  const std::span<const Operator> all = operators();
  const auto found =
      std::ranges::find_if(all, [&](const Operator& op) { return op.name() == name; });
  SAMEBITS_CHECK(found != all.end(), "samebits has no operator '", name, "'");
  return *found;
}

}  // namespace samebits
