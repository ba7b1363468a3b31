// The one declaration of a primitive. Both bindings, the C API, its torch operator and its rule for
// fake tensors all follow from it.
#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "samebits/ops/operator.h"

namespace samebits {

struct Declaration {
  // The name, parameters and results, in the notation of torch's schemas. A last parameter `out`
  // is written to, and torch's operator lacks it. A name that starts with an underscore is private.
  std::string signature;

  // The results' shapes and dtypes, in Python's notation, since sizes may be symbolic: any
  // assignments, and then the results. python/samebits/_torch/shapes.py has the functions that it
  // may call. The tests hold it to the front on every case. With none, there is no torch operator.
  std::string results;

  // Whether it takes half precision as it is. Autocast widens the operands of the others.
  bool any_dtype = false;
};

class Primitives {
 public:
  // `front` checks the arguments and runs the kernels.
  template <class Result, class... Parameters>
  void declare(Declaration declaration, Result (*front)(Context&, Parameters...)) {
    const auto [name, parameters] = keep(std::move(declaration));
    operators_.emplace_back(name, parameters, front);
  }

  // The two are in one order.
  std::span<const Operator> operators() const { return operators_; }
  std::span<const Declaration> declarations() const { return declarations_; }

 private:
  // Returns the name, and those of the parameters with spaces between.
  std::pair<const char*, std::string> keep(Declaration declaration);

  std::vector<Operator> operators_;
  std::vector<Declaration> declarations_;
};

SAMEBITS_API const Primitives& primitives();

// Each family declares its own, at the end of the file that has their fronts.
void declare_arithmetic(Primitives& all);
void declare_attention(Primitives& all);
void declare_channels(Primitives& all);
void declare_comparisons(Primitives& all);
void declare_convolution(Primitives& all);
void declare_cross_entropy(Primitives& all);
void declare_distances(Primitives& all);
void declare_elementwise(Primitives& all);
void declare_elimination(Primitives& all);
void declare_embedding(Primitives& all);
void declare_iteration(Primitives& all);
void declare_fourier(Primitives& all);
void declare_map(Primitives& all);
void declare_memory(Primitives& all);
void declare_normalization(Primitives& all);
void declare_optimizers(Primitives& all);
void declare_products(Primitives& all);
void declare_random(Primitives& all);
void declare_ranges(Primitives& all);
void declare_rearrangements(Primitives& all);
void declare_recurrent(Primitives& all);
void declare_reductions(Primitives& all);
void declare_reflections(Primitives& all);
void declare_sampling(Primitives& all);
void declare_scan(Primitives& all);
void declare_scatter(Primitives& all);
void declare_selection(Primitives& all);
void declare_spectra(Primitives& all);
void declare_squaring(Primitives& all);
void declare_windows(Primitives& all);

// Short names for a front's parameters.
using View = const TensorView&;
using Optional = const OptionalView&;

// Several results, with None for each that is undefined.
template <class... Tensors>
Values pack(Tensors... tensors) {
  Values values;
  values.reserve(sizeof...(tensors));
  ((tensors.defined() ? values.emplace_back(std::move(tensors)) : values.emplace_back()), ...);
  return values;
}

}  // namespace samebits
