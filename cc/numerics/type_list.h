// Lists of formulas, which let a job name its formula by a number.
#pragma once

#include <type_traits>

namespace samebits::numerics {

template <class... Types>
struct TypeList {
  template <class Type>
    requires(std::is_same_v<Type, Types> || ...)
  static constexpr int index_of() {
    int index = 0;
    static_cast<void>(((std::is_same_v<Type, Types> ? false : (++index, true)) && ...));
    return index;
  }

  // Calls function(Type{}) for the type at `index`.
  template <class Function>
  [[gnu::always_inline]] static constexpr void visit(int index, const Function& function) {
    static_cast<void>(((index-- == 0 ? (function(Types{}), true) : false) || ...));
  }
};

}  // namespace samebits::numerics
