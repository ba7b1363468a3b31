#include "samebits/core/scalar.h"

#include <charconv>
#include <cstdlib>
#include <ostream>
#include <string>

namespace samebits {

std::ostream& operator<<(std::ostream& stream, const Scalar& scalar) {
  if (!scalar.is_integer()) {
    char text[32];
    return stream << std::string(text, std::to_chars(text, std::end(text), scalar.real()).ptr);
  }
  // The standard library prints no 128-bit integers.
  std::string digits;
  for (Int128 rest = scalar.integer(); rest != 0 || digits.empty(); rest /= 10) {
    digits.insert(digits.begin(), static_cast<char>('0' + std::abs(static_cast<int>(rest % 10))));
  }
  return stream << (scalar.integer() < 0 ? "-" : "") << digits;
}

}  // namespace samebits
