// The safetensors format: a header's length in 8 bytes, that JSON header, and the tensors' bytes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "samebits/core/tensor.h"

namespace samebits::safetensors {

inline constexpr int64_t kLengthBytes = 8;

struct Entry {
  std::string key;
  std::string dtype_name;
  std::optional<DType> dtype;  // None for one that samebits lacks.
  Dims shape;
  int64_t begin = 0;  // Within the data.
  int64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;
  std::map<std::string, std::string> metadata;
};

// The length of the header of a file of `size` bytes, of which `start` holds the first 8, or all if
// there are fewer. Errors open with `name`.
int64_t header_length(std::string_view name, std::string_view start, int64_t size);

// Checks everything but that the keys are distinct.
Header parse_header(std::string_view name, std::string_view json, int64_t data_bytes);

// A whole file, of row-major CPU tensors whose keys need no escaping.
std::string write(std::span<const std::pair<const char*, Tensor>> tensors);

// Text from a file, quoted and fit for a message: short, and with no control characters.
std::string quote(std::string_view text);

}  // namespace samebits::safetensors
