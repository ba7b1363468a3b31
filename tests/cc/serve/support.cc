#include "tests/cc/serve/support.h"

#include <cstring>
#include <random>
#include <span>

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

}  // namespace samebits::test
