#include "tests/cc/serve/support.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <sstream>

#include "samebits/serve/safetensors.h"

namespace samebits::test {

Tensor noise(const Dims& shape, uint64_t seed) {
  Context context;
  std::mt19937_64 random(seed);
  Tensor tensor = empty(context, shape);
  for (float& value : std::span(tensor.data_as<float>(), tensor.numel())) {
    value = static_cast<float>(random() >> 40) * 0x1p-24F - 0.5F;
  }
  return tensor;
}

std::string bytes_of(const TensorView& view) {
  Context context;
  const Tensor dense = copy_to(context, view, Device::cpu());
  return {static_cast<const char*>(dense.data),
          static_cast<size_t>(dense.numel() * size_of(dense.dtype))};
}

std::string file_of(std::string_view header, std::string_view data) {
  const uint64_t length = header.size();
  std::string file(sizeof(length), '\0');
  std::memcpy(file.data(), &length, sizeof(length));
  return file.append(header).append(data);
}

Model::Model(const std::map<std::string, Dims>& shapes) {
  for (const auto& [key, shape] : shapes) set(key, shape);
}

Model Model::recurrent(Cell cell, int64_t features, int64_t units, int layers, int64_t projection,
                       int directions) {
  Model model;
  const int64_t rows = (cell == Cell::kLstm ? 4 : 3) * units;
  const int64_t width = projection > 0 ? projection : units;
  for (int layer = 0; layer < layers; ++layer, features = directions * width) {
    const std::string number = std::to_string(layer);
    if (cell == Cell::kLltm) {
      model.set("rnn." + number + ".weights", {rows, units + features});
      model.set("rnn." + number + ".bias", {rows});
      continue;
    }
    for (int direction = 0; direction < directions; ++direction) {
      const std::string suffix = "_l" + number + (direction == 0 ? "" : "_reverse");
      model.set("rnn.weight_ih" + suffix, {rows, features});
      model.set("rnn.weight_hh" + suffix, {rows, width});
      model.set("rnn.bias_ih" + suffix, {rows});
      model.set("rnn.bias_hh" + suffix, {rows});
      if (projection > 0) model.set("rnn.weight_hr" + suffix, {width, units});
    }
  }
  return model;
}

void Model::set(const std::string& key, const Dims& shape) {
  tensors.insert_or_assign(key, noise(shape, tensors.size()));
}

StateDict Model::dict() const {
  StateDict dict;
  for (const auto& [key, tensor] : tensors) dict.insert(key, tensor);
  return dict;
}

std::string Model::file() const {
  std::vector<std::pair<const char*, Tensor>> list;
  for (const auto& [key, tensor] : tensors) list.emplace_back(key.c_str(), tensor);
  return safetensors::write(list);
}

std::vector<std::string> seed_files() {
  return {Model::recurrent(Cell::kLstm, 1, 2, 1, 1).file(),
          Model::recurrent(Cell::kGru, 1, 1, 1, 0, 2).file(),
          Model::recurrent(Cell::kLltm, 1, 1, 2).file(),
          Model({{"h", {1, 1}}, {"c", {1, 1}}}).file(),
          Model({{"rnn.weight", {2, 1}}, {"rnn.bias", {2}}}).file(),
          file_of(R"({"__metadata__":{"format":"pt"},)"
                  R"("rnn.weight":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4],"new":[{}]},)"
                  R"("b":{"dtype":"BF16","shape":[0,3],"data_offsets":[4,4]},)"
                  R"("\u00e9":{"dtype":"F8_E5M2","shape":[],"data_offsets":[4,5]}})",
                  "12345")};
}

const std::map<std::string, std::string>& model_files() {
  static const auto kFiles = [] {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator("tests/program/files")) {
      std::ostringstream bytes;
      bytes << std::ifstream(entry.path(), std::ios::binary).rdbuf();
      files[entry.path().stem()] = bytes.str();
    }
    return files;
  }();
  return kFiles;
}

std::string mutated_model(uint64_t seed) {
  static const std::vector<std::vector<std::string>> kKinds = {
      {"0",
       "1",
       "2",
       "3",
       "5",
       "6",
       "-1",
       "-2",
       "16",
       "64",
       "1000",
       "-1000",
       "2147483647",
       "4294967296",
       "4611686018427387904",
       "9223372036854775807",
       "-9223372036854775808",
       "nan",
       "-inf",
       "1e300",
       "0.5",
       "1 1",
       "",
       "none"},
      {"true", "false", "none"},
      {"bool", "int8", "uint8", "int16", "int32", "int64", "uint64", "float16", "bfloat16",
       "float32", "float64", "complex64", "complex128"}};
  std::mt19937_64 random(seed);
  const std::string& file =
      std::next(model_files().begin(), random() % model_files().size())->second;
  uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof(length));
  std::string header = file.substr(8, length);
  const size_t first = header.find("%0 = ");
  const auto is_letter = [](char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  const auto any_word = [&] {
    size_t at = 0;
    do {
      at = first + random() % (header.find("\"}", first) - first);
    } while (!is_letter(header[at]) || is_letter(header[at - 1]) || header[at - 1] == '\\');
    return std::pair(at, std::find_if_not(&header[at], &header.back(), is_letter) - &header[at]);
  };
  for (uint64_t edits = 1 + random() % 3; edits > 0;) {
    const auto [at, size] = any_word();
    const std::string word = header.substr(at, size);
    const bool is_number = std::isdigit(word.back()) != 0 && std::isalpha(word[0]) == 0;
    const auto kind = std::ranges::find_if(kKinds, [&](const auto& words) {
      return is_number || (&words != kKinds.data() && std::ranges::count(words, word) > 0);
    });
    std::string other;
    if (header[at - 1] == '%' || header[at - 1] == '$') {
      if (header.find("= ", at) < header.find("\\n", at)) continue;  // It is being defined.
      other = std::to_string(random() % (std::strtoull(word.c_str(), nullptr, 10) % 999 + 2));
    } else if (kind != kKinds.end()) {
      other = (*kind)[random() % kind->size()];
    } else if (random() % 8 == 0) {
      const auto [from, count] = any_word();
      other = header.substr(from, count);
    } else {
      continue;
    }
    header.replace(at, size, other);
    --edits;
  }
  return file_of(header, std::string_view(file).substr(8 + length));
}

std::vector<Tensor> inputs_for(const samebits::Model& model, int64_t size, Device device) {
  Context context;
  std::vector<Tensor> inputs;
  for (auto [name, dtype, shape] : model.inputs()) {
    std::ranges::replace(shape, -1, size);
    Dims filled = shape;
    std::ranges::replace(filled, 0, 1);
    SAMEBITS_CHECK(numel(filled) < 100'000, name, " is too large for a test");
    Tensor input = noise(shape, inputs.size());
    if (dtype != DType::kFloat32) {
      input = empty(context, shape, dtype);
      auto* const bytes = static_cast<char*>(input.data);
      std::fill_n(bytes, input.numel() * size_of(dtype), 0);
      for (int64_t i = 0; i < input.numel(); i += 3) bytes[i * size_of(dtype)] = 1;
    }
    inputs.push_back(copy_to(context, input, device));
  }
  return inputs;
}

}  // namespace samebits::test
