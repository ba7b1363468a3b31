// The part of a state dict that one layer is built from.
#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "samebits/serve/state_dict.h"

namespace samebits {

// Names are relative to the prefix. Errors open with `layer`, and give the whole key.
class Weights {
 public:
  Weights(Context& context, const char* layer, const StateDict& dict, std::string_view prefix,
          Device device);

  Context& context() const { return context_; }
  std::string key(std::string_view name) const { return prefix_ + std::string(name); }
  bool has(std::string_view name) const { return dict_.contains(key(name)); }

  // The first of `names` that there is.
  std::string first_of(std::initializer_list<std::string_view> names) const;

  const Dims& shape(std::string_view name) const { return dict_.shape(key(name)); }

  // The shape of a matrix, whose `form` an error describes.
  const Dims& matrix_shape(std::string_view name, const char* form) const;
  [[noreturn]] void refuse_shape(std::string_view name, const char* form) const;

  // All that are read must be float32, or all float64.
  Tensor read(std::string_view name, const Dims& shape);
  std::optional<Tensor> read_if_present(std::string_view name, const Dims& shape);

  // A key that is passed over in silence would give other results than Python's. So this throws if
  // one was not read, of those whose name `belongs` to the layer.
  void check_all_read(const std::function<bool(std::string_view)>& belongs,
                      const char* advice) const;

 private:
  Context& context_;
  const char* layer_;
  const StateDict& dict_;
  std::string prefix_;
  Device device_;
  DType dtype_ = DType::kFloat32;
  std::set<std::string> read_;
};

}  // namespace samebits
