#include "samebits/serve/model.h"

#include <charconv>

#include "samebits/core/version.h"
#include "samebits/program/program.h"
#include "samebits/serve/entries.h"
#include "samebits/serve/safetensors.h"

namespace samebits {
namespace {

// No sum of two sizes within it can overflow.
constexpr int64_t kHighestLimit = int64_t{1} << 56;

const std::string& note(const StateDict& file, const std::string& key) {
  const auto found = file.metadata().find(key);
  SAMEBITS_CHECK(found != file.metadata().end(), "the file's metadata has no ", key,
                 "; write it with samebits.export");
  return found->second;
}

void check_version(const StateDict& file, const std::string& key, int newest) {
  const std::string& text = note(file, key);
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  SAMEBITS_CHECK(error == std::errc() && end == text.data() + text.size() && version > 0, key,
                 " must be a version number, got ", safetensors::quote(text));
  SAMEBITS_CHECK(version <= newest, "the file is from a newer samebits: its ", key, " is ", version,
                 ", and samebits ", kVersion, " knows up to ", newest, "; upgrade to run it");
}

std::vector<Model::Port> ports(std::span<const program::Port> given) {
  std::vector<Model::Port> list;
  list.reserve(given.size());
  for (const auto& [name, dtype, shape] : given) list.push_back({name, dtype, shape});
  return list;
}

template <class Body>
auto naming_errors(const char* name, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    internal::fail(error.kind(), name, ": ", error.what());
  }
}

}  // namespace

struct Model::Loaded {
  Loaded(Context& context, const program::Source& source, const char* name)
      : program(context, source),
        inputs(ports(program.inputs())),
        outputs(ports(program.outputs())),
        name(name) {}

  program::Program program;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  const char* name;
};

Model::Model(Context& context, const StateDict& file, Device device, int64_t memory_limit) {
  loaded_ = naming_errors("Model", [&] {
    SAMEBITS_CHECK(memory_limit > 0, "memory_limit must be positive, got ", memory_limit);
    check_version(file, "samebits.format", kModelFormat);
    check_version(file, "samebits.numerics", kNumericsVersion);
    const program::Source source = {
        .text = note(file, "samebits.program"),
        .weight = [&](const std::string& key) { return file.read_as_stored(context, key, device); },
        .device = device,
        .memory_limit = std::min(memory_limit, kHighestLimit)};
    return std::make_shared<const Loaded>(context, source, "Model");
  });
}

const std::vector<Model::Port>& Model::inputs() const { return loaded_->inputs; }
const std::vector<Model::Port>& Model::outputs() const { return loaded_->outputs; }

std::vector<Tensor> Model::operator()(Context& context, std::span<const TensorView> inputs) const {
  return naming_errors(loaded_->name, [&] { return loaded_->program.run(context, inputs); });
}

void RecordedModel::check(std::string_view text) {
  for (const program::Statement& statement : program::parse(text)) {
    if (!program::is_declaration(statement.name)) program::find_operation(statement.name, true);
  }
}

Model RecordedModel::from(Context& context, std::string_view text, Device device) {
  const program::Source source = {
      .text = text, .device = device, .memory_limit = kHighestLimit, .is_file = false};
  return Model(naming_errors("compile", [&] {
    return std::make_shared<const Model::Loaded>(context, source, "compile");
  }));
}

}  // namespace samebits
