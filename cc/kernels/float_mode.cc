#include "samebits/kernels/float_mode.h"

namespace samebits {
namespace {

#if defined(__x86_64__)

constexpr uint64_t kIeee = 0x1F80;       // MXCSR with every trap masked and nothing else set.
constexpr uint64_t kStatusFlags = 0x3F;  // They record what happened, and steer nothing.

uint64_t read_mode() { return __builtin_ia32_stmxcsr(); }
void write_mode(uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode)); }

#elif defined(__aarch64__)

constexpr uint64_t kIeee = 0;  // FPCR.
constexpr uint64_t kStatusFlags = 0;

uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }

#else
#error "samebits runs on x86-64 and aarch64."
#endif

// Writing the register stalls the pipeline, and is rarely needed.
bool is_ieee(uint64_t mode) { return (mode & ~kStatusFlags) == kIeee; }

}  // namespace

FloatMode::FloatMode() : callers_(read_mode()) {
  if (!is_ieee(callers_)) write_mode(kIeee);
}

FloatMode::~FloatMode() {
  if (!is_ieee(callers_)) write_mode(callers_);
}

}  // namespace samebits
