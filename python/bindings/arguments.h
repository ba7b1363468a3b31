// The Python arguments of one call, as Values, and its results, as Python objects.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <span>
#include <vector>

#include "python/bindings/dlpack.h"
#include "python/bindings/torch.h"
#include "samebits/ops/operator.h"

namespace samebits::python {

// What errors call a function and its parameters.
struct Signature {
  Signature(const char* name, std::span<const std::string> parameters)
      : name(name), parameters(parameters) {}
  Signature(const Operator& op) : Signature(op.name(), op.parameters()) {}

  const char* name;
  std::span<const std::string> parameters;
};

class Arguments {
 public:
  // If `routed`, finds out whether torch must see the call. Otherwise torch has seen it already.
  Arguments(Signature signature, std::span<PyObject* const> objects, bool routed);

  // The values are complete only if this is kDirect.
  Route route() const { return route_; }
  std::span<const Value> values() const { return values_; }

  // Whether the call is on the CPU, and on so few elements that it is over in microseconds.
  bool are_tiny() const;

  // Has the context use the stream and the memory of the library that the tensors came from.
  void lend_to(Context& context);

  // Has torch's results keep the memory that they are given, though torch cannot resize that.
  void share_results() { is_torchs_ = false; }

  // One result by itself, or a tuple. Tensors are of the arguments' kind.
  Object wrap(const Values& results, bool unpack = true) const;

 private:
  Value convert(PyObject* object, size_t index);
  Value convert_number(PyObject* object, size_t index) const;
  Value convert_tensor(PyObject* object, const Producer& producer, size_t index);
  Value convert_array(PyObject* object, size_t index);
  Object wrap(const Value& result) const;
  Object wrap_array(Tensor tensor) const;

  const std::string& name(size_t index) const { return signature_.parameters[index]; }
  bool is_out(size_t index) const { return name(index) == std::string_view("out"); }
  [[noreturn]] void refuse_export(size_t index) const;

  Signature signature_;
  const Torch* torch_;
  bool routed_;
  Route route_ = Route::kDirect;
  // A Value is large, and a few of them are past malloc's quick sizes.
  alignas(Value) std::byte memory_[12 * sizeof(Value)];
  std::pmr::monotonic_buffer_resource arena_{memory_, sizeof(memory_)};
  std::pmr::vector<Value> values_{&arena_};
  std::vector<Object> held_;
  Producer producer_;
  bool is_torchs_ = false;  // Whether that is torch.
  Device device_;
  PyObject* out_ = nullptr;
  Object bfloat16_;  // The NumPy dtype that an argument had for it.
  bool has_torch_tensor_ = false;
};

}  // namespace samebits::python
