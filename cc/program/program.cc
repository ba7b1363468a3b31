// Running a program. loader.cc makes one.
#include "samebits/program/program.h"

#include <algorithm>

#include "samebits/ops/internal/call.h"
#include "samebits/program/moves.h"
#include "samebits/program/workspace.h"

namespace samebits::program {
namespace {

void check_port(const char* kind, const Port& port, const TensorView& view) {
  SAMEBITS_CHECK_AS(kType, view.dtype == port.dtype, kind, " '", port.name, "' must be ",
                    port.dtype, ", got ", view.dtype);
  const auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  SAMEBITS_CHECK(std::ranges::equal(port.shape, view.shape, fits), kind, " '", port.name,
                 "' must have shape ", port.shape,
                 std::ranges::count(port.shape, -1) > 0 ? " with any size for -1" : "", ", got ",
                 view.shape);
}

// A view costs no memory, but whatever reads it takes time, and may copy it.
void check_extent(const TensorView& view, int64_t memory_limit) {
  Dims sizes = view.shape;
  std::ranges::replace(sizes, 0, 1);
  SAMEBITS_CHECK_AS(kMemory, numel(sizes) <= memory_limit / size_of(view.dtype),
                    "a tensor of shape ", view.shape, " would pass the memory limit of ",
                    memory_limit);
}

bool is_sole_owner(const Tensor& tensor) { return tensor.owner().use_count() == 1; }

// Whether nothing else can read its memory, and each element has a place of its own there.
bool is_spare(const Tensor& tensor) {
  return is_sole_owner(tensor) && Arena::owns(tensor) && is_dense(tensor);
}

}  // namespace

Program::~Program() = default;

void Program::check_inputs(std::span<const TensorView> inputs) const {
  SAMEBITS_CHECK(inputs.size() == inputs_.size(), "there must be ", inputs_.size(), " inputs, got ",
                 inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorView& view = inputs[i];
    const std::string& name = inputs_[i].name;
    check_port("input", inputs_[i], view);
    check_extent(view, memory_limit_);
    SAMEBITS_CHECK(view.numel() == 0 || view.data != nullptr, "input '", name, "' has shape ",
                   view.shape, " but no data");
    SAMEBITS_CHECK(view.device == device_ || !is_file_, "input '", name, "' must be on ", device_,
                   " as the model is, got ", view.device);
  }
}

const Value& Program::at(Reference reference, const Workspace& workspace) const {
  return reference.value < 0 ? constants_[~reference.value] : workspace.registers[reference.value];
}

Value Program::evaluate(const Word& word, const Workspace& workspace) const {
  return std::visit(
      [&]<class T>(const T& given) -> Value {
        if constexpr (std::is_same_v<T, Reference>) {
          return at(given, workspace);
        } else if constexpr (std::is_same_v<T, Sizes>) {
          Dims dims;
          for (const Size& size : given) {
            const auto* const reference = std::get_if<Reference>(&size);
            const auto* const number = reference != nullptr
                                           ? std::get_if<int64_t>(&at(*reference, workspace))
                                           : std::get_if<int64_t>(&size);
            SAMEBITS_CHECK_AS(kType, number != nullptr, "a list must hold only integers");
            dims.push_back(*number);
          }
          return dims;
        } else {
          return given;
        }
      },
      word);
}

Values Program::call(Context& context, const Step& step, Workspace& workspace) const {
  const auto& [op, count, fits_over, out, is_view, lasts] = step.operation;
  Values& arguments = workspace.arguments;
  for (const Word& word : step.arguments) arguments.push_back(evaluate(word, workspace));
  for (const int index : step.last_uses) workspace.registers[index] = {};

  std::shared_ptr<void> owner;  // For a result that has none.
  const bool may_reuse = fits_over != nullptr && step.results.size() == 1 && !lasts;
  for (size_t i = 0; may_reuse && owner == nullptr && i < arguments.size(); ++i) {
    const auto* const old = std::get_if<Tensor>(&arguments[i]);
    if (old != nullptr && is_spare(*old) && fits_over(arguments, i)) {
      Tensor target = *old;
      owner = target.owner();
      arguments.resize(std::max(arguments.size(), out + 1));
      arguments[out] = std::move(target);
    }
  }
  workspace.arena.set_lasting(lasts);
  Values results = (*op)(context, arguments);
  SAMEBITS_CHECK(results.size() == step.results.size(), op->name(), " has ", results.size(),
                 " results, not ", step.results.size());
  if (is_view) owner = std::get<Tensor>(arguments[0]).owner();
  for (Value& result : results) {
    auto* const tensor = std::get_if<Tensor>(&result);
    if (tensor == nullptr) continue;
    check_extent(*tensor, memory_limit_);
    if (tensor->owner() == nullptr) *tensor = {*tensor, owner};
  }
  arguments.clear();
  return results;
}

Tensor Program::output(Context& context, size_t index, Value value, Workspace& workspace) const {
  auto* const tensor = std::get_if<Tensor>(&value);
  SAMEBITS_CHECK_AS(kType, tensor != nullptr, "output '", outputs_[index].name,
                    "' must be a tensor");
  check_port("output", outputs_[index], *tensor);
  const Dims strides = strides_in_order(tensor->shape, output_values_[index].order);
  if (is_sole_owner(*tensor) && !Arena::owns(*tensor) && has_strides(*tensor, strides)) {
    return std::move(*tensor);
  }
  workspace.arena.set_lasting(true);
  Call call(context, "output");
  const TensorView from = call.operand("it", *tensor);
  Tensor copy = call.empty(from.shape, strides, from.dtype);
  call.copy(from, copy);
  return copy;
}

std::vector<Tensor> Program::run(Context& context, std::span<const TensorView> inputs) const {
  check_inputs(inputs);
  std::unique_ptr<Workspace> workspace;  // A run that fails drops it.
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    workspace = std::move(idle_.back());
    idle_.pop_back();
  }
  if (workspace == nullptr) workspace = std::make_unique<Workspace>(memory_limit_, registers_);
  Values& registers = workspace->registers;
  const Arena::Loan loan(workspace->arena, context);

  for (size_t i = 0; i < inputs.size(); ++i) registers[i] = Tensor(inputs[i], nullptr);
  for (const Step& step : steps_) {
    try {
      Values results = call(context, step, *workspace);
      for (size_t i = 0; i < results.size(); ++i)
        registers[step.results[i]] = std::move(results[i]);
      for (const int index : step.unused) registers[index] = {};
    } catch (const Error& error) {
      // That message is about the caller's inputs, and says all there is to say.
      if (step.operation.op->name() == std::string_view("require")) throw;
      fail_at(step.line, error);
    }
  }

  // Of those that share memory, the last is left as its only owner.
  Values& values = workspace->arguments;
  for (const Output& each : output_values_) values.push_back(at(each.value, *workspace));
  std::ranges::fill(registers, Value());
  std::vector<Tensor> outputs;
  outputs.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    outputs.push_back(output(context, i, std::exchange(values[i], {}), *workspace));
  }
  values.clear();
  workspace->arena.grow();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(workspace));
  return outputs;
}

}  // namespace samebits::program
