#include "samebits/program/operations.h"

#include <algorithm>
#include <memory>

#include "samebits/ops/internal/call.h"
#include "samebits/ops/internal/packed.h"
#include "samebits/program/append.h"
#include "samebits/program/integers.h"
#include "samebits/program/moves.h"

namespace samebits::program {
namespace {

// The primitives of format 1. Files call them by position, for good: one may gain a last parameter
// that can be None, and is otherwise frozen. tests/program/format_test.py holds them to that.
constexpr std::string_view kStored =
    " _attention _bags _channel_lines _channel_sums _convolution _distances _extreme _fft"
    " _join_indices _layer_norm _map _map_sum _map_sum_where _max_pool _mean_pool _nansum _product"
    " _refuse _resample _sample _scan _scatter _search _select _select_one _unrounded_matmul add"
    " arange cast divide elu embedding erf exp expm1 flip gru isclose layer_norm linear linspace"
    " lltm lltm_cell log log_softmax lstm matmul mean multiply norm roll sigmoid softmax sqrt sum"
    " tanh ";

constexpr std::string_view kViews = " bitcast expand permute reshape slice unfold ";

bool is_among(std::string_view names, std::string_view name) {
  return names.find(std::string(1, ' ').append(name).append(1, ' ')) != names.npos;
}

template <size_t Place>
bool is_at(std::span<const Value> /*arguments*/, size_t index) {
  return index == Place;
}

bool is_like_result_of_map(std::span<const Value> arguments, size_t index) {
  const auto* const program = std::get_if<std::string>(arguments.data());
  const auto& operand = std::get<Tensor>(arguments[index]);
  if (program == nullptr || index < 3 || !program->ends_with(';')) return false;
  const std::string_view last = std::string_view(*program).substr(program->rfind(' ') + 1);
  return last.substr(0, last.size() - 1) == info(operand.dtype).name &&
         std::ranges::all_of(arguments, [&](const Value& each) {
           const auto* const other = std::get_if<Tensor>(&each);
           return other == nullptr || Call::broadcast(operand.shape, other->shape) == operand.shape;
         });
}

constexpr const char* kUnitParameters =
    "input weight bias stride padding dilation centre slope offset addend rectifies";

// The operation `convolution_unit`, with its weight as it is given or packed.
Operator unit(const std::shared_ptr<const PackedWeight>& packed) {
  return {"convolution_unit", kUnitParameters,
          std::function([packed](Context& with, View input, Optional weight, Optional bias,
                                 const Dims& stride, const Dims& padding, const Dims& dilation,
                                 Optional centre, Optional slope, Optional offset, Optional addend,
                                 bool rectifies) {
            const ConvolutionOptions options = {stride, padding, dilation, false, {0}, 1};
            const UnitSteps steps = {centre, slope, offset, addend, rectifies};
            if (packed) return packed_convolution(with, input, *packed, bias, options, &steps);
            SAMEBITS_CHECK_AS(kType, weight.has_value(), "convolution_unit: weight must be given");
            return convolution_unit(with, input, *weight, bias, options, steps);
          })};
}

const std::vector<Operator>& own_operators() {
  // Never destroyed, so that a thread may still call in while the process exits.
  static const auto& list = *new std::vector<Operator>{
      {"append", "input more dim", append},
      {"bitcast", "input dtype", bitcast},
      {"concatenate", "dim a b c d e f g h", concatenate},
      unit(nullptr),
      {"expand", "input shape", expand},
      {"integer", "formula dtype a b", integer},
      {"integer_fold", "formula input running", integer_fold},
      {"number", "formula a b", number},
      {"permute", "input dims", permute},
      {"put", "input source dim start step out", put},
      {"require", "condition message", require},
      {"reshape", "input shape", reshape},
      {"size", "input dim", size},
      {"slice", "input dim start length step", slice},
      {"unfold", "input dim size step", unfold},
  };
  return list;
}

}  // namespace

bool is_declaration(std::string_view name) {
  return is_among(" constant input output weight ", name);
}

Operation find_operation(std::string_view name, bool from_file) {
  const std::vector<Operator>& own = own_operators();
  const auto found =
      std::ranges::find_if(own, [&](const Operator& each) { return each.name() == name; });
  SAMEBITS_CHECK(found != own.end() || !from_file || is_among(kStored, name),
                 "there is no operation '", name, "'");
  Operation operation = {found != own.end() ? &*found : &find_operator(name)};
  const std::vector<std::string>& parameters = operation.op->parameters();
  operation.arguments = parameters.size() - (parameters.back() == "out" ? 1 : 0);
  operation.out = std::ranges::find(parameters, "out") - parameters.begin();
  if (name == "put") operation.fits_over = is_at<0>;
  if (name == "_scatter") operation.fits_over = is_at<1>;
  if (name == "_map") operation.fits_over = is_like_result_of_map;
  operation.is_view = is_among(kViews, name);
  operation.lasts = name == "append";
  return operation;
}

bool takes_packed(const Statement& statement) {
  const std::string& name = statement.name;
  const std::vector<Word>& arguments = statement.arguments;
  if (name == "linear" || name == "convolution_unit") return true;
  if (name != "_convolution" || arguments.size() < 10) return false;
  const auto* const transposed = std::get_if<bool>(&arguments[6]);
  const auto* const groups = std::get_if<int64_t>(&arguments[8]);
  const auto* const channels_last = std::get_if<bool>(&arguments[9]);
  return transposed != nullptr && !*transposed && groups != nullptr && *groups == 1 &&
         channels_last != nullptr && *channels_last;
}

bool Packed::suits(const TensorView& weight) { return PackedWeight::suits(weight); }

Packed::Packed(Context& context, const TensorView& weight) {
  const auto packed = std::make_shared<const PackedWeight>(context, weight);
  forms_.push_back(unit(packed));
  forms_.emplace_back("linear", "input weight bias",
                      std::function([packed](Context& with, View input, Optional, Optional bias) {
                        return packed_linear(with, input, *packed, bias);
                      }));
  forms_.emplace_back(
      "_convolution",
      "input weight bias stride padding dilation transposed output_padding groups channels_last",
      std::function([packed](Context& with, View input, Optional, Optional bias, const Dims& stride,
                             const Dims& padding, const Dims& dilation, bool,
                             const Dims& output_padding, int64_t, bool) {
        return packed_convolution(with, input, *packed, bias,
                                  {stride, padding, dilation, false, output_padding, 1});
      }));
}

}  // namespace samebits::program
