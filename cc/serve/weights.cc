#include "samebits/serve/weights.h"

#include <vector>

#include "samebits/serve/safetensors.h"

namespace samebits {

using safetensors::quote;

Weights::Weights(Context& context, const char* layer, const StateDict& dict,
                 std::string_view prefix, Device device)
    : context_(context), layer_(layer), dict_(dict), prefix_(prefix), device_(device) {
  if (!prefix.empty() && !prefix.ends_with('.')) prefix_ += '.';
}

std::string Weights::first_of(std::initializer_list<std::string_view> names) const {
  std::vector<std::string> keys;
  for (const std::string_view name : names) keys.push_back(key(name));
  return dict_.first_of(keys).substr(prefix_.size());
}

const Dims& Weights::matrix_shape(std::string_view name, const char* form) const {
  if (shape(name).size() != 2) refuse_shape(name, form);
  return shape(name);
}

void Weights::refuse_shape(std::string_view name, const char* form) const {
  internal::fail(ErrorKind::kValue, layer_, ": ", quote(key(name)), " must have shape ", form,
                 ", got ", shape(name));
}

Tensor Weights::read(std::string_view name, const Dims& shape) {
  const std::string whole = key(name);
  SAMEBITS_CHECK(dict_.shape(whole) == shape, layer_, ": ", quote(whole), " must have shape ",
                 shape, " to match the other weights, got ", dict_.shape(whole));
  Tensor tensor = dict_.read(context_, whole, device_);
  SAMEBITS_CHECK_AS(kType, info(tensor.dtype).kind == DTypeKind::kFloat, layer_, ": ", quote(whole),
                    " must be floating point, got ", tensor.dtype);
  SAMEBITS_CHECK_AS(kType, read_.empty() || tensor.dtype == dtype_, layer_, ": ", quote(whole),
                    " must be ", dtype_, " as ", quote(*read_.begin()), " is, got ", tensor.dtype);
  dtype_ = tensor.dtype;
  read_.insert(whole);
  return tensor;
}

std::optional<Tensor> Weights::read_if_present(std::string_view name, const Dims& shape) {
  return has(name) ? std::optional(read(name, shape)) : std::nullopt;
}

void Weights::check_all_read(const std::function<bool(std::string_view)>& belongs,
                             const char* advice) const {
  for (const std::string& whole : dict_.keys()) {
    SAMEBITS_CHECK(!whole.starts_with(prefix_) || read_.contains(whole) ||
                       !belongs(std::string_view(whole).substr(prefix_.size())),
                   layer_, ": the key ", quote(whole), " has no place in this layer; ", advice);
  }
}

}  // namespace samebits
