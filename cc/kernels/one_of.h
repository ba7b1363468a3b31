// How a job names a formula that holds its own arguments.
#pragma once

#include "samebits/numerics/type_list.h"

namespace samebits {

// One of some formulas, in either precision. It refers to an object that must outlive it.
template <template <class> class... Formulas>
class OneOf {
 public:
  template <class Formula>
  explicit OneOf(const Formula& formula)
      : index_(List::template index_of<Formula>()), formula_(&formula) {}

  // Calls function(formula, T{}).
  template <class Function>
  [[gnu::always_inline]] void visit(const Function& function) const {
    List::visit(index_, [&]<template <class> class Formula, class T>(Formula<T>) {
      function(*static_cast<const Formula<T>*>(formula_), T{});
    });
  }

 private:
  using List = numerics::TypeList<Formulas<float>..., Formulas<double>...>;

  int index_;
  const void* formula_;
};

}  // namespace samebits
