// Numbers that are passed by value.
#pragma once

#include <concepts>
#include <iosfwd>

#include "samebits/core/export.h"

namespace samebits {

// Wide enough for any int64, any uint64, and their sums and differences.
using Int128 = __int128;

// An integer, which stays exact, or a double.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value) : integer_(value) {}
  Scalar(Int128 value) : integer_(value) {}
  Scalar(double value) : real_(value), is_integer_(false) {}

  bool is_integer() const { return is_integer_; }
  Int128 integer() const { return integer_; }  // Zero unless is_integer().
  double real() const { return is_integer_ ? static_cast<double>(integer_) : real_; }

 private:
  Int128 integer_ = 0;
  double real_ = 0;
  bool is_integer_ = true;
};

// Prints every digit of an integer, and the fewest that identify a double.
SAMEBITS_API std::ostream& operator<<(std::ostream& stream, const Scalar& scalar);

}  // namespace samebits
