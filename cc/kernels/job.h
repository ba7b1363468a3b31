// How work reaches a device.
//
// A job is a plain struct whose arguments cc/ops has checked and whose shapes it has computed. Its
// memory is aligned to its elements, and what it writes overlaps nothing that it reads. Each device
// has one `run` for each job.
#pragma once

#include <cstdint>

#include "samebits/core/context.h"
#include "samebits/core/device.h"
#include "samebits/core/dtype.h"
#include "samebits/core/error.h"

// Declares what both devices must implement. `cuda::run` finds its device already current. The two
// forwarders let a template that was written before the job find them.
#define SAMEBITS_DECLARE_JOB(Job)                                                        \
  namespace cpu {                                                                        \
  void run(Context& context, const Job& job);                                            \
  }                                                                                      \
  namespace cuda {                                                                       \
  void run(Context& context, const Job& job);                                            \
  }                                                                                      \
  inline void run_on_cpu(Context& context, const Job& job) { cpu::run(context, job); }   \
  inline void run_on_cuda(Context& context, const Job& job) { cuda::run(context, job); } \
  static_assert(true)

namespace samebits {

constexpr bool is_half(DType dtype) {
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

// The dtype in which elements of a floating one are computed.
constexpr DType arithmetic_of(DType dtype) { return is_half(dtype) ? DType::kFloat32 : dtype; }

// Calls function(T{}) with the C++ type of `dtype`, which is float32 or float64.
template <class Function>
decltype(auto) visit_floating(DType dtype, const Function& function) {
  return dtype == DType::kFloat32 ? function(float{}) : function(double{});
}

}  // namespace samebits
