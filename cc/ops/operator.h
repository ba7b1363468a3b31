// Operators with their types erased, for callers that are not C++.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/scalar.h"
#include "samebits/core/tensor.h"

namespace samebits {

// An argument that is too large for an int64_t, up to 2^64 in magnitude.
struct LargeInteger {
  Int128 value;
};

// An argument or a result. The first alternative is None. Dtypes are passed by name, or as an empty
// tensor called `like`, which also gives a device.
using Value =
    std::variant<std::monostate, Tensor, bool, int64_t, double, Dims, std::string, LargeInteger>;
using Values = std::vector<Value>;

// A parameter that takes a tensor, or a number in its place.
using Operand = std::variant<TensorView, double>;

class SAMEBITS_API Operator {
 public:
  // `parameters` names those of `function` after its Context, with spaces between. A parameter
  // called `out` is written to.
  template <class Result, class... Parameters>
  Operator(const char* name, std::string_view parameters,
           Result (*function)(Context&, Parameters...))
      : Operator(name, parameters, sizeof...(Parameters)) {
    bind<Parameters...>(function);
  }

  // The same for a function with state, such as a layer.
  template <class Result, class... Parameters>
  Operator(const char* name, std::string_view parameters,
           const std::function<Result(Context&, Parameters...)>& function)
      : Operator(name, parameters, sizeof...(Parameters)) {
    bind<Parameters...>(function);
  }

  const char* name() const { return name_; }
  const std::vector<std::string>& parameters() const { return parameters_; }

  // Throws unless the operator can take this many. Arguments that are left off the end are None.
  void check_count(size_t arguments) const;

  Values operator()(Context& context, std::span<const Value> arguments) const {
    check_count(arguments.size());
    return function_(*this, context, arguments);
  }

 private:
  Operator(const char* name, std::string_view parameters, size_t count);

  template <class... Parameters, class Function>
  void bind(const Function& function) {
    function_ = [function](const Operator& self, Context& context, std::span<const Value> values) {
      return [&]<size_t... I>(std::index_sequence<I...>) {
        return results(function(context, self.get<std::remove_cvref_t<Parameters>>(values, I)...));
      }(std::index_sequence_for<Parameters...>());
    };
  }

  template <class T>
  T get(std::span<const Value> values, size_t index) const {
    static const Value kNone;
    return convert(index < values.size() ? values[index] : kNone, index, std::type_identity<T>());
  }

  // One for each type of parameter.
  TensorView convert(const Value& value, size_t index, std::type_identity<TensorView>) const;
  bool convert(const Value& value, size_t index, std::type_identity<bool>) const;
  int64_t convert(const Value& value, size_t index, std::type_identity<int64_t>) const;
  uint64_t convert(const Value& value, size_t index, std::type_identity<uint64_t>) const;
  Scalar convert(const Value& value, size_t index, std::type_identity<Scalar>) const;
  double convert(const Value& value, size_t index, std::type_identity<double>) const;
  Dims convert(const Value& value, size_t index, std::type_identity<Dims>) const;
  std::string_view convert(const Value& value, size_t index,
                           std::type_identity<std::string_view>) const;
  Operand convert(const Value& value, size_t index, std::type_identity<Operand>) const;
  template <class T>
  std::optional<T> convert(const Value& value, size_t index,
                           std::type_identity<std::optional<T>>) const {
    if (std::holds_alternative<std::monostate>(value)) return std::nullopt;
    return convert(value, index, std::type_identity<T>());
  }

  template <class T>
  const T& expect(const Value& value, size_t index, const char* expected) const;

  template <class T>
  T integer(const Value& value, size_t index) const;

  static Values results(Values values) { return values; }
  static Values results(Value value) {
    Values values;
    values.push_back(std::move(value));
    return values;
  }

  const char* name_;
  std::vector<std::string> parameters_;
  std::function<Values(const Operator&, Context&, std::span<const Value>)> function_;
};

// Every operator, backward passes included. Those whose names
// start with an underscore serve Python's `reproducible()`, and may change from release to release.
SAMEBITS_API std::span<const Operator> operators();

// Throws if there is none of that name.
SAMEBITS_API const Operator& find_operator(std::string_view name);

}  // namespace samebits
