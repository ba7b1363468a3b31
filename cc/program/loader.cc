// From statements to steps: what depends on no input is run here, once.
#include <algorithm>
#include <set>

#include "samebits/ops/memory.h"
#include "samebits/program/moves.h"
#include "samebits/program/workspace.h"

namespace samebits::program {

class Program::Loader {
 public:
  Loader(Program& program, Context& context, const Source& source)
      : program_(program),
        context_(context),
        source_(source),
        statements_(parse(source.text)),
        workspace_(source.memory_limit, 0) {}

  void load() {
    if (!statements_.empty()) values_.resize(statements_.back().first + statements_.back().results);
    for (const Statement& statement : statements_) count_uses(statement);
    // A value is an output's memory if views lead from it to one.
    for (auto each = statements_.rbegin(); each != statements_.rend(); ++each) mark_lasting(*each);
    for (Statement& statement : statements_) {
      try {
        add(statement);
      } catch (const Error& error) {
        fail_at(statement.line, error);
      }
    }
    SAMEBITS_CHECK(!program_.outputs_.empty(), "the program has no output");
    // Reading an element back waits for the stream, so that any other stream may use the constants.
    if (source_.device.is_cuda()) copy_to(context_, constant(DType::kInt8, 0), Device::cpu());
  }

 private:
  struct Known {
    int uses = 0;          // That are still to be added.
    int packed_uses = 0;   // Those of them that would take it packed.
    bool is_kept = false;  // A step or an output needs this constant.
    bool lasts = false;
    Reference place = {0};
    const Packed* packed = nullptr;
  };

  template <class T>
  static const T& literal(const Statement& statement, size_t index, const char* form) {
    const auto* const found =
        index < statement.arguments.size() ? std::get_if<T>(&statement.arguments[index]) : nullptr;
    SAMEBITS_CHECK(found != nullptr, "the statement must read: ", form);
    return *found;
  }

  static Dims literal_dims(const Statement& statement, size_t index, const char* form) {
    Dims dims;
    for (const Size& size : literal<Sizes>(statement, index, form)) {
      SAMEBITS_CHECK(std::holds_alternative<int64_t>(size), "the statement must read: ", form);
      dims.push_back(std::get<int64_t>(size));
    }
    return dims;
  }

  static const Reference* weight_to_pack(const Statement& statement) {
    if (statement.arguments.size() < 2) return nullptr;
    return takes_packed(statement) ? std::get_if<Reference>(&statement.arguments[1]) : nullptr;
  }

  void count_uses(const Statement& statement) {
    for (const Word& word : statement.arguments) {
      for_each_reference(word, [&](Reference used) { ++values_[used.value].uses; });
    }
    if (const Reference* weight = weight_to_pack(statement)) ++values_[weight->value].packed_uses;
  }

  void mark_lasting(const Statement& statement) {
    const bool passes_on = statement.results == 1 && values_[statement.first].lasts &&
                           (statement.name == "reshape" || statement.name == "permute");
    if (!passes_on && statement.name != "output") return;
    for (const Word& word : statement.arguments) {
      if (const auto* const used = std::get_if<Reference>(&word)) values_[used->value].lasts = true;
    }
  }

  void add(Statement& statement) {
    const std::string& name = statement.name;
    SAMEBITS_CHECK(name == "output" || program_.outputs_.empty(), "the outputs must come last");
    if (name == "output") return add_output(statement);
    if (!is_declaration(name)) return add_call(statement);
    SAMEBITS_CHECK(statement.results == 1, name, " has one result");
    Known& value = values_[statement.first];
    if (name == "input") {
      SAMEBITS_CHECK(statement.line == std::ssize(program_.inputs_) + 1,
                     "the inputs must come first");
      program_.inputs_.push_back(port(statement, 3, R"(input "name" "dtype" [shape])"));
      value.place = {program_.registers_++};
    } else if (name == "weight") {
      const auto& key = literal<std::string>(statement, 0, R"(weight "key")");
      SAMEBITS_CHECK(source_.weight && statement.arguments.size() == 1 && keys_.insert(key).second,
                     "a weight must be read once, by its key alone");
      keep(value, source_.weight(key));
    } else {
      const char* const form = R"(constant "dtype" bits)";
      SAMEBITS_CHECK(statement.arguments.size() == 2, "the statement must read: ", form);
      keep(value, constant(parse_dtype(literal<std::string>(statement, 0, form)),
                           literal<int64_t>(statement, 1, form)));
    }
  }

  Port port(const Statement& statement, size_t arguments, const char* form) {
    SAMEBITS_CHECK(statement.arguments.size() == arguments, "the statement must read: ", form);
    Port found = {literal<std::string>(statement, 0, form),
                  parse_dtype(literal<std::string>(statement, 1, form)),
                  literal_dims(statement, 2, form)};
    SAMEBITS_CHECK(std::ranges::all_of(found.shape, [](int64_t size) { return size >= -1; }),
                   "a size must be at least 0, or -1 if it varies");
    SAMEBITS_CHECK(names_.insert(statement.name + found.name).second, "there is another ",
                   statement.name, " '", found.name, "'");
    return found;
  }

  void add_output(const Statement& statement) {
    const char* const form = R"(output "name" "dtype" [shape] [order] %value)";
    SAMEBITS_CHECK(statement.results == 0, "output has no result");
    const Port& found = program_.outputs_.emplace_back(port(statement, 5, form));
    const Dims order = literal_dims(statement, 3, form);
    check_order("output", order, found.shape.size());
    program_.output_values_.push_back(
        {values_[literal<Reference>(statement, 4, form).value].place, order});
  }

  Tensor constant(DType dtype, int64_t bits) {
    const int64_t words[] = {dtype == DType::kBool ? int64_t{bits != 0} : bits, 0};
    return copy_to(context_, {words, dtype, {}}, source_.device);
  }

  void keep(Known& value, Value given) {
    value.place = {~static_cast<int>(program_.constants_.size())};
    program_.constants_.push_back(value.uses > 0 ? std::move(given) : Value());
  }

  // Has the step take its weight packed, if every use of that memory will.
  void pack(const Statement& statement, Step& step) {
    const Reference* const reference = weight_to_pack(statement);
    if (reference == nullptr) return;
    Known& value = values_[reference->value];
    if (value.packed == nullptr && value.place.value < 0 && !value.is_kept &&
        value.uses == value.packed_uses) {
      const auto* const weight = std::get_if<Tensor>(&program_.constants_[~value.place.value]);
      if (weight != nullptr && weight->owner().use_count() == 1 && is_dense(*weight) &&
          Packed::suits(*weight)) {
        value.packed = &program_.packed_.emplace_back(context_, *weight);
      }
    }
    --value.packed_uses;
    if (value.packed == nullptr) return;
    step.operation.op = &value.packed->form_of(statement.name);
    step.arguments[1] = {};
    if (--value.uses == 0) program_.constants_[~value.place.value] = {};
  }

  void add_call(const Statement& statement) {
    Step step = {statement.line,
                 find_operation(statement.name, source_.is_file),
                 statement.arguments,
                 {},
                 {},
                 {}};
    const std::vector<std::string>& parameters = step.operation.op->parameters();
    SAMEBITS_CHECK(step.arguments.size() <= step.operation.arguments, statement.name,
                   " takes at most ", step.operation.arguments, " arguments");
    bool varies = false;
    for (size_t i = 0; i < step.arguments.size(); ++i) {
      SAMEBITS_CHECK(parameters[i] != "out" || step.arguments[i].index() == 0, statement.name,
                     " must not write in place");
      for_each_reference(step.arguments[i],
                         [&](Reference used) { varies |= values_[used.value].place.value >= 0; });
    }
    if (varies) pack(statement, step);

    std::vector<int> finished;  // The constants that it is the last to need.
    for (Word& word : step.arguments) {
      for_each_reference(word, [&](Reference& used) {
        Known& value = values_[used.value];
        used = value.place;
        value.is_kept |= varies;
        if (--value.uses > 0) return;
        if (used.value >= 0) step.last_uses.push_back(used.value);
        if (used.value < 0 && !value.is_kept) finished.push_back(~used.value);
      });
    }
    const std::span results = std::span(values_).subspan(statement.first, statement.results);
    if (varies) return add_step(std::move(step), results);

    step.results.resize(results.size());
    step.operation.lasts = true;
    const Arena::Loan loan(workspace_.arena, context_, /*starts_run=*/false);
    Values found = program_.call(context_, step, workspace_);
    for (size_t i = 0; i < results.size(); ++i) keep(results[i], std::move(found[i]));
    for (const int index : finished) program_.constants_[index] = {};
  }

  void add_step(Step step, std::span<Known> results) {
    free_.insert(free_.end(), step.last_uses.begin(), step.last_uses.end());
    for (Known& result : results) {
      if (free_.empty()) free_.push_back(program_.registers_++);
      result.place = {free_.back()};
      free_.pop_back();
      step.results.push_back(result.place.value);
      if (result.uses == 0) step.unused.push_back(result.place.value);
      step.operation.lasts |= result.lasts;
    }
    free_.insert(free_.end(), step.unused.begin(), step.unused.end());
    program_.steps_.push_back(std::move(step));
  }

  Program& program_;
  Context& context_;
  const Source& source_;
  std::vector<Statement> statements_;
  Workspace workspace_;
  std::vector<Known> values_;
  std::vector<int> free_;  // Registers.
  std::set<std::string> keys_;
  std::set<std::string> names_;
};

Program::Program(Context& context, const Source& source)
    : device_(source.device), memory_limit_(source.memory_limit), is_file_(source.is_file) {
  Loader(*this, context, source).load();
}

}  // namespace samebits::program
