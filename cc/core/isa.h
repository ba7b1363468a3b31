// The CPU instruction sets. All give the same bits; they differ in speed alone.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "samebits/core/export.h"

namespace samebits {

enum class Isa : uint8_t { kScalar, kAvx2, kAvx512, kNeon };

// "scalar", "avx2", "avx512" or "neon".
SAMEBITS_API std::string_view isa_name(Isa isa);

// What this CPU can run, slowest first.
SAMEBITS_API std::vector<Isa> supported_isas();

// The instruction set called `name`. Throws if there is none, or if this CPU lacks it.
SAMEBITS_API Isa parse_isa(std::string_view name);

// The one that the environment variable SAMEBITS_ISA names, or else the fastest.
SAMEBITS_API Isa default_isa();

}  // namespace samebits
