// The standard headers that nearly every source includes. See precompiled.bzl.
#if !defined(__clang__)  // Only GCC precompiles this.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <locale>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

#if defined(SAMEBITS_HWY_TARGET)
#include "hwy/highway.h"
#endif

#endif
