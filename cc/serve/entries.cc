#include "samebits/serve/entries.h"

#include "samebits/serve/stack.h"

namespace samebits {

using View = const TensorView&;
using Optional = const OptionalView&;

Operator as_operator(const Recurrent& layer) {
  const auto call = [layer](Context& context, View input, Optional h, Optional c, Optional lengths,
                            Optional batch_sizes, Optional unsorted_indices, bool batch_first) {
    RecurrentResult result =
        layer(context, input, {h, c}, {batch_first, lengths, batch_sizes, unsorted_indices});
    Values values;
    values.reserve(3);
    for (Tensor* tensor : {&result.output, &result.h, &result.c}) {
      tensor->defined() ? values.emplace_back(std::move(*tensor)) : values.emplace_back();
    }
    return values;
  };
  return {internal::name_of(layer.cell()),
          "input h c lengths batch_sizes unsorted_indices batch_first", std::function(call)};
}

}  // namespace samebits
