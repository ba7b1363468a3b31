// Models and assertions for the serving tests.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "samebits/samebits.h"

namespace samebits::test {

// Seeded float32 values between -0.5 and 0.5.
Tensor noise(const Dims& shape, uint64_t seed);

// The row-major bytes of a tensor on any device.
std::string bytes_of(const TensorView& view);

// The bytes of a safetensors file, with this header and these data.
std::string file_of(std::string_view header, std::string_view data = {});

// A state dict of noise.
class Model {
 public:
  Model() = default;
  explicit Model(const std::map<std::string, Dims>& shapes);

  // With PyTorch's keys under "rnn", or for LLTMs, those of a list.
  static Model recurrent(Cell cell, int64_t features, int64_t units, int layers,
                         int64_t projection = 0, int directions = 1);

  void set(const std::string& key, const Dims& shape);
  StateDict dict() const;
  std::string file() const;

  std::map<std::string, Tensor> tensors;
};

// The message of the Error that `body` throws.
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// Small valid files of each kind, for a fuzzer to start from.
std::vector<std::string> seed_files();

// The same for exported models, by name. They are those in tests/program/files.
const std::map<std::string, std::string>& model_files();

// One of those, with a few words of its program changed.
std::string mutated_model(uint64_t seed);

// Inputs for a model, with `size` wherever one varies. Integers and bools are 0 and 1.
std::vector<Tensor> inputs_for(const samebits::Model& model, int64_t size, Device device = {});

}  // namespace samebits::test

#define EXPECT_ERROR(statement, part)                                        \
  do {                                                                       \
    const std::string said = ::samebits::test::error_of([&] { statement; }); \
    EXPECT_TRUE(said.find(part) != std::string::npos) << said;               \
  } while (false)
