// A whole model, from the file that `samebits.export` writes in Python.
//
//   const samebits::Model model(context, "model.safetensors");
//   const std::vector<samebits::Tensor> outputs = model(context, {{ids.data(), {1, 7}}});
//
// It gives the bits that the model gives under `samebits.reproducible()`. It never changes, so
// threads may share it, each with its own Context, and copies share the weights.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "samebits/core/context.h"
#include "samebits/core/export.h"
#include "samebits/core/tensor.h"
#include "samebits/serve/state_dict.h"

namespace samebits {

// The newest that this library reads, and the one that it writes. It reads every earlier one.
inline constexpr int kModelFormat = 1;

inline constexpr int64_t kDefaultMemoryLimit = int64_t{16} << 30;

class SAMEBITS_API Model {
 public:
  // An input or an output.
  struct Port {
    std::string name;
    DType dtype;
    Dims shape;  // With -1 for a size that varies.
  };

  // The file need not be trusted: whatever it holds, loading and running give a result or an Error.
  // Either is refused if its results would take more than `memory_limit` bytes at once, which does
  // not count the weights. The context's allocator and CUDA stream must outlive the model.
  Model(Context& context, const std::string& path, Device device = {},
        int64_t memory_limit = kDefaultMemoryLimit)
      : Model(context, StateDict::open(path), device, memory_limit) {}
  Model(Context& context, const StateDict& file, Device device = {},
        int64_t memory_limit = kDefaultMemoryLimit);

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;

  // Takes a tensor for each input, on the model's device and with any strides, and changes none.
  //
  // The outputs are row-major, but for a cache: one that is an input with more joined to its end.
  // That has the joined dim outermost in memory, and room to grow. Pass it back while you still
  // hold it, and it is not copied; the two then share memory, so write to neither.
  //
  // On the CPU, the model keeps one block for the intermediate results of each run in progress. So
  // on shapes seen before, a run asks the context's allocator only for its outputs. That allocator
  // must outlive the model too.
  std::vector<Tensor> operator()(Context& context, std::span<const TensorView> inputs) const;
  std::vector<Tensor> operator()(Context& context, std::initializer_list<TensorView> inputs) const {
    return (*this)(context, std::span(inputs.begin(), inputs.size()));
  }

 private:
  friend struct RecordedModel;
  struct Loaded;

  explicit Model(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

}  // namespace samebits
