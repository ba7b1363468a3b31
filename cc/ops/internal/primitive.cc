#include "samebits/ops/internal/primitive.h"

#include <forward_list>

namespace samebits {

std::pair<const char*, std::string> Primitives::keep(Declaration declaration) {
  static auto& names = *new std::forward_list<std::string>();
  const std::string& text = declarations_.emplace_back(std::move(declaration)).signature;
  const size_t open = text.find('(');
  std::string parameters;
  // A parameter's name is the last word before a comma or the closing bracket.
  for (size_t end = open; text[end] != ')';) {
    end = text.find_first_of(",)", end + 1);
    const size_t space = text.rfind(' ', end);
    parameters.append(text, space, end - space);
  }
  return {names.emplace_front(text, 0, open).c_str(), parameters};
}

const Primitives& primitives() {
  // Never destroyed, so that a thread may still call in while the process exits.
  static const Primitives& list = *[] {
    auto* const all = new Primitives();
    for (const auto declare : {
             declare_arithmetic,    declare_attention,      declare_comparisons,
             declare_cross_entropy, declare_elementwise,    declare_embedding,
             declare_map,           declare_memory,         declare_normalization,
             declare_optimizers,    declare_products,       declare_random,
             declare_ranges,        declare_rearrangements, declare_recurrent,
             declare_reductions,    declare_scan,           declare_scatter,
             declare_selection,     declare_convolution,    declare_channels,
             declare_windows,       declare_sampling,       declare_elimination,
             declare_reflections,   declare_spectra,        declare_squaring,
             declare_iteration,     declare_fourier,        declare_distances,
         }) {
      declare(*all);
    }
    return all;
  }();
  return list;
}

std::span<const Operator> operators() { return primitives().operators(); }

}  // namespace samebits
