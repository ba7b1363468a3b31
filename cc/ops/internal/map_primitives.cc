// The primitives that run a program of map_text.h: for its results, or for the sums of one.
#include <algorithm>
#include <vector>

#include "samebits/ops/internal/map_operands.h"
#include "samebits/ops/internal/map_sum.h"
#include "samebits/ops/internal/map_text.h"
#include "samebits/ops/internal/primitive.h"
#include "samebits/ops/internal/reduction.h"

namespace samebits {
namespace {

using Given = const std::optional<Operand>&;

template <class... Operands>
std::vector<Operand> those_given(const Operands&... operands) {
  static_assert(sizeof...(operands) == MapOperands::kMost);
  std::vector<Operand> given;
  given.reserve((size_t{operands.has_value()} + ...));
  ((operands ? given.push_back(*operands) : void()), ...);
  return given;
}

// The real or the imaginary parts of a complex tensor.
TensorView parts_of(TensorView view, bool imaginary) {
  view.dtype = view.dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  for (int64_t& stride : view.strides) stride *= 2;
  if (imaginary && view.data != nullptr) {
    view.data = static_cast<char*>(view.data) + size_of(view.dtype);
  }
  return view;
}

// A program of one result may write it to `out`, in any floating dtype or in its own.
Values map(Context& context, std::string_view program, std::string_view default_dtype, Optional out,
           Given a, Given b, Given c, Given d, Given e, Given f, Given g, Given h) {
  Call call(context, "map", out);
  call.allow_in_place();
  std::vector<Operand> given = those_given(a, b, c, d, e, f, g, h);
  const MapOperands operands(call, given, take_arithmetic(program), parse_dtype(default_dtype));
  const Dims& shape = out ? out->shape : operands.shape();
  SAMEBITS_CHECK(!out || Call::broadcast(shape, operands.shape()) == shape,
                 "map: a result of shape ", operands.shape(),
                 " cannot be stored in place of one of shape ", shape);
  const Dims strides = out ? out->strides : operands.strides();
  Map map(call, operands.dtype(), shape, strides);
  Map::Value values[MapOperands::kMost];
  const MapResults stored =
      add_steps(program, add_operands(given, map, values), operands.storage(), map);

  Values results;
  if (out) {
    const auto is_floating = [](DType dtype) { return info(dtype).kind == DTypeKind::kFloat; };
    SAMEBITS_CHECK(stored.count == 1, "map: only a program of one result takes out");
    SAMEBITS_CHECK_AS(kType, is_floating(out->dtype) || !is_floating(stored.dtypes[0]), "map: a ",
                      stored.dtypes[0], " result cannot be stored as ", out->dtype);
    Tensor result = call.strided_result();
    map.store(stored.values[0], result);
    map.run();
    results.emplace_back(call.finish(std::move(result)));
    return results;
  }
  results.reserve(stored.count);
  for (int i = 0; i < stored.count; ++i) {
    const DType dtype = stored.dtypes[i];
    const Tensor& result =
        std::get<Tensor>(results.emplace_back(call.empty(shape, strides, dtype)));
    if (info(dtype).kind != DTypeKind::kComplex) {
      map.store(stored.values[i], result);
      continue;
    }
    SAMEBITS_CHECK(i + 1 < stored.count && stored.dtypes[i + 1] == dtype, "map: a ", dtype,
                   " result takes two stores in a row");
    for (const int part : {0, 1}) map.store(stored.values[i + part], parts_of(result, part == 1));
    ++i;
  }
  map.run();
  return results;
}

// Takes the sums of a program's result a piece at a time, so that it is never held whole. Any other
// of numerics::Reductions may stand in for the sum.
class PiecewiseSum {
 public:
  PiecewiseSum(Call& call, std::string_view program, DType dtype, const Dims& dims,
               int reduction = numerics::Reductions::index_of<numerics::Sum>())
      : call_(call),
        reduction_(reduction),
        program_(program),
        dtype_(dtype),
        dims_(dims),
        limit_(call.device().is_cuda() ? int64_t{1} << 23 : int64_t{1} << 17) {}

  // The tensors have this shape, and `out` is row-major with the summed dims kept.
  void run(std::vector<Operand> operands, Dims shape, const Dims& strides,
           const TensorView& out) const {
    using numerics::kSumBlock;
    const ReducedDims reduced(call_, shape, dims_);
    int innermost = -1;
    for (int dim = 0; dim < shape.size(); ++dim) {
      if (shape[dim] > 1 && (innermost < 0 || strides[dim] < strides[innermost])) innermost = dim;
    }
    // Neighbouring sums whose terms lie side by side stay together.
    const bool by_columns = innermost >= 0 && !reduced.has(innermost);
    const int64_t together =
        larger(limit_ / larger(reduced.terms(), 1), by_columns ? limit_ / kSumBlock : 1);
    if (out.numel() <= together) return sum_piece(operands, shape, strides, reduced, out);

    int dim = 0;
    while (out.size(dim) == 1) ++dim;
    const int64_t size = shape[dim];
    const int64_t step = larger(together / (out.numel() / size), 1);
    for (int64_t start = 0; start < size; start += step) {
      shape[dim] = smaller(step, size - start);
      std::vector<Operand> pieces = operands;
      for (Operand& piece : pieces) {
        if (auto* const view = std::get_if<TensorView>(&piece))
          *view = view->narrow(dim, start, shape[dim]);
      }
      run(std::move(pieces), shape, strides, out.narrow(dim, start, shape[dim]));
    }
  }

 private:
  // Walks `shape` in the order of `strides`, and writes some of those positions to `to`.
  void evaluate(Call& call, std::span<const Operand> operands, const Dims& shape,
                const Dims& strides, void* to, Range positions) const {
    Map map(call, dtype_, shape, strides);
    Map::Value values[MapOperands::kMost];
    const MapResults stored = add_steps(program_, add_operands(operands, map, values), dtype_, map);
    map.store(stored.values[0], TensorView(to, dtype_, shape, strides, call.device()));
    map.run(positions);
  }

  void sum_piece(std::span<const Operand> operands, const Dims& shape, const Dims& strides,
                 const ReducedDims& reduced, const TensorView& out) const {
    using numerics::kSumBlock;
    Call call(call_.context(), call_.name());  // Whose scratch ends with the piece.
    call.set_device(call_.device());
    const int64_t count = numel(shape);
    if (count <= limit_) {
      TensorView terms = call.scratch(shape, dtype_);
      terms.strides = dense_like(shape, strides);
      evaluate(call, operands, shape, terms.strides, terms.data, {0, count});
      return reduce_into(call, reduction_, terms, reduced, out);
    }

    // The walk is (terms, sums), and is cut between blocks.
    const int64_t sums = out.numel();
    Dims walk = out.strides;
    for (int64_t dim = shape.size() - 1, stride = sums; dim >= 0; --dim) {
      if (reduced.has(static_cast<int>(dim)))
        walk[static_cast<int>(dim)] = std::exchange(stride, stride * shape[static_cast<int>(dim)]);
    }
    const int64_t blocks = numerics::count_blocks(reduced.terms());
    const int64_t step = limit_ / (kSumBlock * sums);
    const TensorView terms = call.scratch({step, kSumBlock, sums}, dtype_);
    const TensorView of_blocks = call.scratch({blocks, sums}, dtype_);
    for (int64_t block = 0; block < blocks; block += step) {
      const int64_t first = block * kSumBlock;
      const int64_t held = smaller(reduced.terms() - first, step * kSumBlock);
      evaluate(call, operands, shape, walk, terms.data, {first * sums, (first + held) * sums});
      const int64_t whole = held / kSumBlock;
      const TensorView some = terms.narrow(0, 0, whole);
      reduce_into(call, reduction_, some, ReducedDims(call, some.shape, {1}),
                  of_blocks.narrow(0, block, whole));
      if (held % kSumBlock == 0) continue;
      const TensorView rest = terms.select(0, whole).narrow(0, 0, held % kSumBlock);
      reduce_into(call, reduction_, rest, ReducedDims(call, rest.shape, {0}),
                  of_blocks.select(0, block + whole));
    }
    reduce_into(call, reduction_of_blocks(reduction_), of_blocks,
                ReducedDims(call, of_blocks.shape, {0}), out);
  }

  // Dense strides for `shape`, in the order of others.
  static Dims dense_like(const Dims& shape, const Dims& strides) {
    Dims dense = strides;
    for (int dim = 0; dim < shape.size(); ++dim) {
      dense[dim] = 1;
      for (int other = 0; other < shape.size(); ++other) {
        if (strides[other] < strides[dim] || (strides[other] == strides[dim] && other > dim))
          dense[dim] *= shape[other];
      }
    }
    return dense;
  }

  Call& call_;
  int reduction_;
  std::string_view program_;
  DType dtype_;
  const Dims& dims_;
  int64_t limit_;  // On the terms that are held at once.
};

// The bits of `sum` or `mean` on the result of `map`.
Tensor map_sum(Context& context, std::string_view program, std::string_view default_dtype,
               const Dims& dims, bool keepdim, bool mean, Given a, Given b, Given c, Given d,
               Given e, Given f, Given g, Given h) {
  Call call(context, "map");
  return sum_of_program(call, program, parse_dtype(default_dtype),
                        those_given(a, b, c, d, e, f, g, h), dims, keepdim, mean);
}

// The same with the summed dims kept, but zero wherever `wanted` is false.
Tensor map_sum_where(Context& context, View wanted, std::string_view program,
                     std::string_view default_dtype, const Dims& dims, bool mean, Given a, Given b,
                     Given c, Given d, Given e, Given f, Given g, Given h) {
  Call call(context, "map");
  const TensorView flags = call.operand("wanted", wanted);
  SAMEBITS_CHECK_AS(kType, flags.dtype == DType::kBool, "map: wanted must be bool, got ",
                    flags.dtype);
  return sum_of_program(call, program, parse_dtype(default_dtype),
                        those_given(a, b, c, d, e, f, g, h), dims, /*keepdim=*/true, mean, flags);
}

// Throws unless a count of faults, such as a sum of comparisons, is zero.
Values refuse(Context& context, View faults, std::string_view message) {
  Call call(context, "refuse");
  call.allow_half();
  const TensorView count = call.floating("faults", faults, {});
  uint64_t bits = 0;
  call.run(
      TransferJob{count.data, &bits, static_cast<size_t>(size_of(count.dtype)), /*to_host=*/true});
  SAMEBITS_CHECK(bits == 0, message);
  return {};
}

}  // namespace

bool may_hold_true(Call& call, const TensorView& flags) {
  if (call.device().is_cuda()) return true;
  const auto* const first = static_cast<const uint8_t*>(call.contiguous(flags).data);
  return std::any_of(first, first + flags.numel(), [](uint8_t flag) { return flag != 0; });
}

Tensor sum_of_program(Call& call, std::string_view program, DType default_dtype,
                      std::vector<Operand> given, const Dims& dims, bool keepdim, bool mean,
                      const OptionalView& wanted) {
  const MapOperands operands(call, given, take_arithmetic(program), default_dtype);
  const Dims& shape = operands.shape();
  const Dims strides = operands.strides();
  const ReducedDims reduced(call, shape, dims);
  Tensor result = call.empty(reduced.result_shape(keepdim), operands.storage());
  if (wanted) call.check_shape("wanted", *wanted, result.shape);
  if (wanted && !may_hold_true(call, *wanted)) {
    call.zero(result);
    return result;
  }
  for (Operand& operand : given) {
    if (auto* const view = std::get_if<TensorView>(&operand)) *view = view->expand(shape);
  }
  const TensorView totals = mean ? for_totals(call, result) : result;
  PiecewiseSum(call, program, operands.dtype(), dims)
      .run(given, shape, strides, totals.reshape(reduced.result_shape(/*keepdim=*/true)));
  if (mean) map_into<numerics::Divide>(call, result, totals, static_cast<double>(reduced.terms()));
  if (wanted) map_into<numerics::Where>(call, result, *wanted, result, 0.0);
  return result;
}

void reduce_half_into(Call& call, int reduction, const TensorView& input, const ReducedDims& dims,
                      const TensorView& out) {
  Dims reduced;
  for (int dim = 0; dim < input.rank(); ++dim) {
    if (dims.has(dim)) reduced.push_back(dim);
  }
  Operand given[] = {input};
  const Dims strides = MapOperands(call, given, DType::kFloat32, DType::kFloat32).strides();
  PiecewiseSum(call, "store $0;", DType::kFloat32, reduced, reduction)
      .run({input}, input.shape, strides, out.reshape(dims.result_shape(/*keepdim=*/true)));
}

// An operand is a tensor or a number. `_map` has any number of results and may write in place, so
// it is no operator of torch's: a compiler joins programs, and does not call them.
void declare_map(Primitives& all) {
  const std::string operands =
      "Tensor? a, Tensor? b, Tensor? c, Tensor? d, Tensor? e, Tensor? f, Tensor? g, Tensor? h";
  all.declare(
      {"_map(str program, str default_dtype, Tensor? out, " + operands + ") -> Tensor[]", ""}, map);
  all.declare({"_map_sum(str program, str default_dtype, int[] dim, bool keepdim, bool mean, " +
                   operands + ") -> Tensor",
               ""},
              map_sum);
  all.declare(
      {"_map_sum_where(Tensor wanted, str program, str default_dtype, int[] dim, bool mean, " +
           operands + ") -> Tensor",
       ""},
      map_sum_where);
  all.declare({"_refuse(Tensor faults, str message) -> ()", ""}, refuse);
}

}  // namespace samebits
