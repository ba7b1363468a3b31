#pragma once

#include <cstdint>

#include "samebits/cpu/simd/per_isa.h"
#include "samebits/kernels/fourier.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu {

// How a job's points fill the registers, and a thread's memory for them.
struct FourierWork {
  // If zero, each lane has a row of its own. Otherwise the lanes run along one row: through its
  // subsequences for this many stages, and then through each subsequence's points. There must be a
  // register's worth of both at that turn.
  int turn = 0;
  int64_t plane = 0;       // Elements for one part of a buffer's points.
  void* memory = nullptr;  // Four planes.
};

SAMEBITS_DECLARE_PER_ISA(void fill(const RootsJob& job, Range entries));
SAMEBITS_DECLARE_PER_ISA(void transform(const FourierJob& job, const FourierWork& work,
                                        Range rows));

}  // namespace samebits::cpu
