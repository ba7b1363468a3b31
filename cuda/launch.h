// Launching kernels. Everything is queued on the context's stream, and nothing waits.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "samebits/core/context.h"

namespace samebits::cuda {

// Every kernel runs in blocks of this many threads.
inline constexpr int kThreads = 256;

struct Launch {
  int64_t blocks = 1;
  int64_t blocks_y = 1;
  size_t shared_bytes = 0;
  bool cooperative = false;  // The blocks run at once, and may wait for each other.
};

// Throws unless `status` is cudaSuccess. `action` completes "CUDA could not ...".
void check(cudaError_t status, const char* action);

inline cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.stream());
}

// Whether the stream is being captured into a graph.
bool is_capturing(const Context& context);

Device current_device();

// Of the current device.
int attribute(cudaDeviceAttr which);
inline int multiprocessors() { return attribute(cudaDevAttrMultiProcessorCount); }

// How many blocks of a cooperative launch the current device can hold. Zero if it can hold none.
int64_t resident_blocks(const void* kernel, size_t shared_bytes);

void launch_erased(const Context& context, const void* kernel, const Launch& shape,
                   const void* arguments);

// A kernel takes all its arguments in one struct.
template <class Arguments>
void launch(const Context& context, void (*kernel)(Arguments), const Launch& shape,
            const Arguments& arguments) {
  launch_erased(context, reinterpret_cast<const void*>(kernel), shape, &arguments);
}

}  // namespace samebits::cuda
