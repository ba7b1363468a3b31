// Kernels that the audit must reject, each named for its fault, and two that it must pass.

__global__ void fast_exp(float* x) { x[0] = __expf(x[0]); }

__global__ void library_expf(float* x) { x[0] = expf(x[0]); }

// These two expand to instructions that are each allowed.
__global__ void library_logf(float* x) { x[0] = logf(x[0]); }

__global__ void library_exp(double* x) { x[0] = exp(x[0]); }

__global__ void flushing_add(float* x) { asm("add.rn.ftz.f32 %0, %0, %0;" : "+f"(x[0])); }

// What nvcc writes for a product without --fmad=false.
__global__ void fusable_multiply(double* x) { asm("mul.f64 %0, %0, %0;" : "+d"(x[0])); }

__global__ void truncating_add(float* x) { x[0] = __fadd_rz(x[0], x[1]); }

__global__ void float_atomic(float* x) { atomicAdd(x, x[1]); }

__global__ void float_maximum(float* x) { x[0] = fmaxf(x[0], x[1]); }

__global__ void tensor_core(double* x) {
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%0}, {%1}, {%0, %1};"
      : "+d"(x[0]), "+d"(x[1]));
}

template <typename T>
__global__ void scale(T* x, double factor) {
  x[0] = x[0] * static_cast<float>(factor);
}

template __global__ void scale(double*, double);
template __global__ void scale(float*, double);

__global__ void exact(float* x) {
  x[0] = fmaf(x[0], x[1], sqrtf(x[2])) / fabsf(x[3]) - x[4] * x[5];
}
