#include "samebits/ops/internal/map_text.h"

#include <algorithm>
#include <charconv>

namespace samebits {
namespace {

struct Known {
  std::string_view name;
  int arity;
};

template <class... Formulas>
constexpr auto known(numerics::TypeList<Formulas...> /*list*/) {
  return std::array{Known{Formulas::kName, Formulas::kInputs}...};
}

constexpr auto kFormulas = known(numerics::PointwiseFormulas());

// Takes the text up to `end` off the front, less any spaces before it.
std::string_view take(std::string_view& text, char end) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  const std::string_view front(text.begin(), std::ranges::find(text, end));
  text.remove_prefix(std::min(front.size() + 1, text.size()));
  return front;
}

template <class Number>
Number parse(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  SAMEBITS_CHECK(error == std::errc() && end == word.data() + word.size(), "map: '", word,
                 "' is not a number");
  return number;
}

}  // namespace

std::optional<DType> take_arithmetic(std::string_view& text) {
  if (!text.starts_with("in ")) return std::nullopt;
  take(text, ' ');
  return parse_dtype(take(text, ';'));
}

MapResults add_steps(std::string_view text, std::span<const Map::Value> operands, DType dtype,
                     Map& map) {
  Map::Value steps[MapJob::kMaxValues];
  size_t step_count = 0;
  const auto value_of = [&](std::string_view word) {
    if (!word.starts_with('$') && !word.starts_with('%')) return map.value(parse<double>(word));
    const auto given = word[0] == '$' ? operands : std::span<const Map::Value>(steps, step_count);
    const auto index = parse<size_t>(word.substr(1));
    SAMEBITS_CHECK(index < given.size(), "map: there is no ", word);
    return given[index];
  };

  MapResults results;
  while (!text.empty()) {
    std::string_view words = take(text, ';');
    const std::string_view name = take(words, ' ');
    if (name == "store") {
      SAMEBITS_CHECK(results.count < MapResults::kMost, "map: a program can have at most ",
                     MapResults::kMost, " results");
      results.values[results.count] = value_of(take(words, ' '));
      results.dtypes[results.count++] = words.empty() ? dtype : parse_dtype(words);
      continue;
    }
    const auto* const formula = std::ranges::find(kFormulas, name, &Known::name);
    SAMEBITS_CHECK(formula != kFormulas.end(), "map: there is no formula '", name, "'");
    Map::Value arguments[MapJob::kMaxArguments];
    int count = 0;
    for (; count < formula->arity && !words.empty(); ++count) {
      arguments[count] = value_of(take(words, ' '));
    }
    SAMEBITS_CHECK(count == formula->arity && words.empty(), "map: ", name, " takes ",
                   formula->arity, " arguments");
    const Map::Value step =
        map.apply(static_cast<int>(formula - kFormulas.begin()), std::span(arguments, count));
    steps[step_count++] = step;
  }
  SAMEBITS_CHECK(results.count > 0, "map: the program stores nothing");
  return results;
}

}  // namespace samebits
