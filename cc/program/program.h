// A program that is ready to run.
//
// Nothing in its text is trusted. It gives no strides and no addresses: each operation checks the
// tensors that it is handed and works out its own results, as it does in an eager call.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "samebits/program/operations.h"
#include "samebits/program/text.h"

namespace samebits::program {

struct Port {
  std::string name;
  DType dtype;
  Dims shape;  // With -1 for a size that varies.
};

struct Source {
  std::string_view text;
  std::function<Tensor(const std::string& key)> weight = {};  // A copy on the device.
  Device device = {};
  int64_t memory_limit = 0;
  // If not, it may call every primitive, and an input may be on any device.
  bool is_file = true;
};

// It never changes, so threads may share it. Errors do not say whose program it is.
class Program {
 public:
  // Runs every statement that depends on no input, and packs the weights.
  Program(Context& context, const Source& source);
  ~Program();

  std::span<const Port> inputs() const { return inputs_; }
  std::span<const Port> outputs() const { return outputs_; }

  std::vector<Tensor> run(Context& context, std::span<const TensorView> inputs) const;

 private:
  class Loader;
  struct Workspace;

  // Its references are to registers if they are not negative, and otherwise to constants_[~value].
  struct Step {
    int line = 0;
    Operation operation;
    std::vector<Word> arguments;
    std::vector<int> results;
    std::vector<int> last_uses;  // The registers that no later step reads.
    std::vector<int> unused;     // Likewise among its results.
  };

  struct Output {
    Reference value;
    Dims order;  // Of its dims in memory, from the outermost.
  };

  void check_inputs(std::span<const TensorView> inputs) const;
  Values call(Context& context, const Step& step, Workspace& workspace) const;
  Tensor output(Context& context, size_t index, Value value, Workspace& workspace) const;
  const Value& at(Reference reference, const Workspace& workspace) const;
  Value evaluate(const Word& word, const Workspace& workspace) const;

  Device device_;
  int64_t memory_limit_;
  bool is_file_;
  std::vector<Port> inputs_;  // Which are given the first registers.
  std::vector<Port> outputs_;
  std::vector<Output> output_values_;
  std::vector<Step> steps_;
  std::deque<Value> constants_;
  std::deque<Packed> packed_;
  int registers_ = 0;

  // One for each run that has been in progress at once.
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace samebits::program
