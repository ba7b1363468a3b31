#include "samebits/core/isa.h"

#include <array>
#include <cstdlib>
#include <string>

#include "samebits/core/error.h"

namespace samebits {
namespace {

Isa find_supported(std::string_view source, std::string_view name) {
  std::string choices;
  for (const Isa isa : supported_isas()) {
    if (isa_name(isa) == name) return isa;
    choices.append(choices.empty() ? "" : ", ").append(isa_name(isa));
  }
  internal::fail(ErrorKind::kValue, source, " is '", name,
                 "', but the instruction sets of this CPU are: ", choices);
}

}  // namespace

std::string_view isa_name(Isa isa) {
  constexpr std::array<std::string_view, 4> kNames = {"scalar", "avx2", "avx512", "neon"};
  return kNames.at(static_cast<size_t>(isa));
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kScalar};
#if defined(__x86_64__)
  // These builtins also ask whether the operating system saves the wide registers.
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return isas;
  }
  isas.push_back(Isa::kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512cd")) {
    isas.push_back(Isa::kAvx512);
  }
#elif defined(__aarch64__)
  isas.push_back(Isa::kNeon);
#endif
  return isas;
}

Isa parse_isa(std::string_view name) { return find_supported("the instruction set", name); }

Isa default_isa() {
  static const Isa kIsa = [] {
    const char* forced = std::getenv("SAMEBITS_ISA");  // NOLINT(concurrency-mt-unsafe)
    if (forced == nullptr || *forced == '\0') return supported_isas().back();
    return find_supported("SAMEBITS_ISA", forced);
  }();
  return kIsa;
}

}  // namespace samebits
