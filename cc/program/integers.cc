#include "samebits/program/integers.h"

#include <algorithm>
#include <cmath>

#include "samebits/numerics/arithmetic.h"
#include "samebits/ops/internal/call.h"

namespace samebits::program {
namespace {

using I = int64_t;
using U = uint64_t;  // In which arithmetic wraps.

I quotient(I a, I b) {
  SAMEBITS_CHECK(b != 0, "integer division by zero");
  return b == -1 ? static_cast<I>(-static_cast<U>(a)) : a / b;
}

I rest(I a, I b) { return static_cast<I>(a - static_cast<U>(quotient(a, b)) * b); }

bool truncates_upward(I a, I b) { return rest(a, b) != 0 && (a < 0) != (b < 0); }

I power(I base, I exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  U product = 1;
  for (U square = base, bits = exponent; bits != 0; square *= square, bits >>= 1) {
    if ((bits & 1) != 0) product *= square;
  }
  return static_cast<I>(product);
}

struct Formula {
  std::string_view name;
  int arity;
  I (*apply)(I, I);
};

constexpr Formula kFormulas[] = {
    {"copy", 1, [](I a, I) { return a; }},
    {"add", 2, [](I a, I b) { return static_cast<I>(static_cast<U>(a) + b); }},
    {"subtract", 2, [](I a, I b) { return static_cast<I>(static_cast<U>(a) - b); }},
    {"multiply", 2, [](I a, I b) { return static_cast<I>(static_cast<U>(a) * b); }},
    {"truncate_divide", 2, [](I a, I b) { return quotient(a, b); }},
    {"floor_divide", 2, [](I a, I b) { return quotient(a, b) - I{truncates_upward(a, b)}; }},
    {"fmod", 2, [](I a, I b) { return rest(a, b); }},
    {"remainder", 2, [](I a, I b) { return rest(a, b) + (truncates_upward(a, b) ? b : 0); }},
    {"power", 2, [](I a, I b) { return power(a, b); }},
    {"minimum", 2, [](I a, I b) { return std::min(a, b); }},
    {"maximum", 2, [](I a, I b) { return std::max(a, b); }},
    {"less", 2, [](I a, I b) { return I{a < b}; }},
    {"less_or_equal", 2, [](I a, I b) { return I{a <= b}; }},
    {"equal", 2, [](I a, I b) { return I{a == b}; }},
    {"differ", 2, [](I a, I b) { return I{a != b}; }},
    {"and", 2, [](I a, I b) { return a & b; }},
    {"or", 2, [](I a, I b) { return a | b; }},
    {"xor", 2, [](I a, I b) { return a ^ b; }},
    {"shift_left", 2,
     [](I a, I b) { return static_cast<U>(b) < 64 ? static_cast<I>(static_cast<U>(a) << b) : 0; }},
    {"shift_right", 2, [](I a, I b) { return a >> std::min<U>(b, 63); }},
};

const Formula& formula_named(std::string_view name, int arity) {
  const auto* const found = std::ranges::find(kFormulas, name, &Formula::name);
  SAMEBITS_CHECK(found != std::end(kFormulas) && found->arity == arity,
                 "there is no integer formula '", name, "' of ", arity, " operands");
  return *found;
}

// Calls function(T{}) with the C++ type of a dtype, or with a byte for bool.
template <class Function>
void visit_integral(const Call& call, DType dtype, const Function& function) {
  switch (dtype) {
    case DType::kBool:
    case DType::kUInt8:
      return function(uint8_t{});
    case DType::kInt8:
      return function(int8_t{});
    case DType::kInt16:
      return function(int16_t{});
    case DType::kUInt16:
      return function(uint16_t{});
    case DType::kInt32:
      return function(int32_t{});
    case DType::kUInt32:
      return function(uint32_t{});
    case DType::kInt64:
      return function(int64_t{});
    default:
      internal::fail(ErrorKind::kType, call.name(), ": cannot take ", dtype);
  }
}

// The elements as int64 on the host. Those that a dim only repeats are read once.
TensorView on_host(Call& call, View input) {
  TensorView distinct = call.operand("an operand", input);
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (distinct.stride(dim) == 0 && distinct.size(dim) > 1) distinct.shape[dim] = 1;
  }
  const I count = distinct.numel();
  I* const values = call.host_integers(count);
  visit_integral(call, input.dtype, [&]<class T>(T) {
    void* dense = call.contiguous(distinct).data;
    if (call.device().is_cuda() && count > 0) {
      void* const from = std::exchange(dense, call.host_integers(count));
      call.run(TransferJob{from, dense, count * sizeof(T), /*to_host=*/true});
    }
    std::copy_n(static_cast<const T*>(dense), count, values);
  });
  return TensorView(values, distinct.shape).expand(input.shape);
}

// Has fill(row, values) give each row of `width` elements of a new tensor.
template <class Fill>
Tensor from_rows(Call& call, const Dims& shape, DType dtype, I width, const Fill& fill) {
  Tensor result = call.empty(shape, dtype);
  const I count = result.numel();
  if (count == 0) return result;
  const bool uploads = call.device().is_cuda();
  void* const dense = uploads ? call.host_integers(count) : result.data;
  I* const values = call.host_integers(width);
  for (I row = 0; row < count / width; ++row) {
    fill(row, values);
    if (dtype == DType::kBool) {
      std::transform(values, values + width, values, [](I value) { return I{value != 0}; });
    }
    visit_integral(call, dtype, [&]<class T>(T) {
      std::copy_n(values, width, static_cast<T*>(dense) + row * width);
    });
  }
  if (uploads) {
    call.run(TransferJob{dense, result.data, static_cast<size_t>(count * size_of(dtype)), false});
  }
  return result;
}

// A host tensor of int64, as rows along its last dim.
class Rows {
 public:
  explicit Rows(View view)
      : data_(view.data_as<I>()), starts_(leading_layout(view, 1)), step_(view.stride(-1)) {}

  const I* start(I row) const { return data_ + starts_.offset(row); }
  I step() const { return step_; }

 private:
  const I* data_;
  Layout starts_;
  I step_;
};

}  // namespace

int64_t size(Context& /*context*/, View input, int64_t dim) {
  return input.size(wrap_dim("size", dim, input.rank()));
}

Value number(Context& /*context*/, std::string_view formula, Scalar a, std::optional<Scalar> b) {
  const Scalar other = b.value_or(0);
  if (a.is_integer() && other.is_integer() && b && formula != "divide") {
    return formula_named(formula, 2)
        .apply(static_cast<I>(a.integer()), static_cast<I>(other.integer()));
  }
  const FloatMode mode;
  const double x = a.real();
  const double y = other.real();
  if (!b && formula == "sqrt") return std::sqrt(x);
  if (!b && formula == "floor") {
    SAMEBITS_CHECK(std::abs(x) < 0x1p63, "number: ", x, " does not fit an integer");
    return static_cast<I>(numerics::Floor::apply(x));
  }
  if (b) {
    if (formula == "add") return x + y;
    if (formula == "subtract") return x - y;
    if (formula == "multiply") return x * y;
    if (formula == "divide") return x / y;
    if (formula == "less") return I{x < y};
    if (formula == "less_or_equal") return I{x <= y};
    if (formula == "equal") return I{x == y};
    if (formula == "differ") return I{x != y};
  }
  internal::fail(ErrorKind::kValue, "number: there is no formula '", formula, "' of such operands");
}

Values require(Context& /*context*/, int64_t condition, std::string_view message) {
  SAMEBITS_CHECK(condition != 0, message);
  return {};
}

Tensor integer(Context& context, std::string_view formula, std::string_view dtype, View a,
               Optional b) {
  Call call(context, "integer");
  const auto apply = formula_named(formula, b ? 2 : 1).apply;
  const TensorView x = on_host(call, a);
  const TensorView y = b ? on_host(call, *b) : x;
  const std::optional<Dims> shape = Call::broadcast(x.shape, y.shape);
  SAMEBITS_CHECK(shape, "integer: the shapes ", x.shape, " and ", y.shape, " do not broadcast");
  numel(*shape);  // Refuses one that overflows.
  const Dims walked = shape->empty() ? Dims{1} : *shape;
  const Rows xs(x.expand(walked));
  const Rows ys(y.expand(walked));
  const I width = walked[-1];
  return from_rows(call, *shape, parse_dtype(dtype), width, [&](I row, I* values) {
    const I* const left = xs.start(row);
    const I* const right = ys.start(row);
    for (I i = 0; i < width; ++i) values[i] = apply(left[i * xs.step()], right[i * ys.step()]);
  });
}

Tensor integer_fold(Context& context, std::string_view formula, View input, bool running) {
  Call call(context, "integer_fold");
  const auto apply = formula_named(formula, 2).apply;
  SAMEBITS_CHECK(input.rank() > 0, "integer_fold: input must have a dim");
  const Rows rows(on_host(call, input));
  const I terms = input.size(-1);
  const Dims shape = input.shape.drop_back(running ? 0 : 1);
  return from_rows(call, shape, DType::kInt64, running ? terms : 1, [&](I row, I* values) {
    I total = values[0] = I{formula == "multiply"};
    for (I i = 0; i < terms; ++i) {
      const I term = rows.start(row)[i * rows.step()];
      values[running ? i : 0] = total = i == 0 ? term : apply(total, term);
    }
  });
}

}  // namespace samebits::program
