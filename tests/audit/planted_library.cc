// Functions that the audit must reject, and some that it must pass. Nothing calls them.

#include <cmath>

#pragma GCC visibility push(default)

namespace samebits {

float library_expf(float x) { return std::exp(x); }

double exact(double a, double b, double c) { return std::fma(a, b, std::sqrt(c)); }

#ifdef __x86_64__

void estimate() { asm("rsqrtps %xmm0, %xmm0"); }

void shared_with_avx() { asm("vaddps %ymm0, %ymm0, %ymm0"); }

namespace avx2 {
void at_home() { asm("vaddps %ymm0, %ymm0, %ymm0"); }
// AVX-512 with neither a mask nor a 512-bit register.
void too_new() { asm("vpabsq %ymm0, %ymm0"); }
}  // namespace avx2

namespace avx512 {
void at_home() { asm("vaddps %zmm0, %zmm0, %zmm0; vzeroupper"); }
}  // namespace avx512

#endif

}  // namespace samebits

#pragma GCC visibility pop
