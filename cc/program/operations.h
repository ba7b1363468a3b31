// What a statement may call.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "samebits/ops/operator.h"
#include "samebits/program/text.h"

namespace samebits::program {

struct Operation {
  const Operator* op = nullptr;
  // Those that a statement may give. They stop short of a last `out`.
  size_t arguments = 0;
  // Whether its one result could be written over an argument, which is then given as `out` too.
  bool (*fits_over)(std::span<const Value> arguments, size_t index) = nullptr;
  size_t out = 0;        // That parameter's place.
  bool is_view = false;  // The result may be a view of the first argument.
  bool lasts = false;    // The result outlives the run, whatever becomes of it.
};

// Whether a statement names an input, an output or a stored tensor, and so calls nothing.
bool is_declaration(std::string_view name);

// Throws if there is none of that name. A file has only the operations of its format, which never
// change. A program that this process has recorded has every primitive.
Operation find_operation(std::string_view name, bool from_file);

// Whether its second argument can be a packed weight.
bool takes_packed(const Statement& statement);

class Packed {
 public:
  static bool suits(const TensorView& weight);
  Packed(Context& context, const TensorView& weight);

  // An operator that holds the weight, and takes None in its place.
  const Operator& form_of(std::string_view name) const {
    return *std::ranges::find(forms_, name, &Operator::name);
  }

 private:
  std::vector<Operator> forms_;
};

}  // namespace samebits::program
