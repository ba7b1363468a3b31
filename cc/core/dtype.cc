#include "samebits/core/dtype.h"

#include <algorithm>

#include "samebits/core/error.h"

namespace samebits {

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kDTypes, name, &DTypeInfo::name);
  SAMEBITS_CHECK_AS(kType, found != kDTypes.end(), "samebits has no dtype '", name, "'");
  return static_cast<DType>(found - kDTypes.begin());
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << info(dtype).name; }

}  // namespace samebits
