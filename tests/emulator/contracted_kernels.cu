#include "tests/emulator/sample_kernels.h"

namespace samebits::samples {

__global__ void contracted_multiply_add(float* x) { x[0] = x[0] * x[1] + x[2]; }

__global__ void fusable_multiply(float* x) { x[0] = x[0] * x[1]; }

__global__ void calls_expf(float* x) { x[0] = expf(x[0]); }

}  // namespace samebits::samples
