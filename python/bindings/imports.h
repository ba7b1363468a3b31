// Redirects the calls that one loaded library makes to functions of others.
#pragma once

#include <span>
#include <string_view>

namespace samebits::python {

struct Import {
  std::string_view name;
  void* replacement;
};

// Changes the table through which the library or program that holds `address` reaches those
// functions. No other library's calls change.
void redirect_imports(const void* address, std::span<const Import> imports);

}  // namespace samebits::python
