// The recurrent engine: one direction of one layer, over all its steps, for any cell.
#pragma once

#include <cstdint>
#include <memory>

#include "samebits/kernels/job.h"
#include "samebits/kernels/matrix.h"
#include "samebits/kernels/schedule.h"
#include "samebits/numerics/cells.h"

namespace samebits {

// The weights of one direction, with a block of `units` rows for each gate.
struct Recurrence {
  SAMEBITS_INLINE int64_t gate_width() const { return traits.gates * units; }
  SAMEBITS_INLINE bool projects() const { return projection.data != nullptr; }

  // A saved row holds the cell's values, a block of `units` for each; then the h that the step
  // started from; then, if there is a projection, its input.
  SAMEBITS_INLINE int64_t saved_h_column() const { return traits.saved * units; }
  SAMEBITS_INLINE int64_t saved_unprojected_column() const { return saved_h_column() + width; }
  SAMEBITS_INLINE int64_t saved_width() const {
    return saved_unprojected_column() + (projects() ? units : 0);
  }

  int cell = 0;  // In numerics::Cells.
  numerics::CellTraits traits;
  DType dtype = DType::kFloat32;
  int64_t features = 0;
  int64_t units = 0;
  int64_t width = 0;                 // Of h: `units`, or the projection's size.
  Matrix<const void> input_weights;  // (gate_width, features)
  Matrix<const void> state_weights;  // (gate_width, width)
  Matrix<const void> projection;     // (width, units), or none.
  const void* input_bias = nullptr;  // gate_width contiguous values, or none.
  const void* state_bias = nullptr;
};

// What forward and backward share. There is at least one row and one unit.
struct RecurrentPass {
  // The time of the pass's nth step.
  SAMEBITS_INLINE int64_t time_of(int64_t n) const {
    return descending ? schedule.steps - 1 - n : n;
  }

  Recurrence layer;
  Schedule schedule;       // Its tables are on the job's device.
  Schedule host_schedule;  // The same, with its tables on the host.
  bool descending = false;
};

struct RecurrentForwardJob : RecurrentPass {
  Sequence input;
  Sequence output;         // Has contiguous features, or is absent. It may be `input` itself.
  void* h = nullptr;       // (batch, width), contiguous: the first state, and then the last.
  void* memory = nullptr;  // (batch, units), likewise.
  void* saved = nullptr;   // (rows, saved_width), or none for inference.
  // The result of cpu::pack for the context's instruction set, or none.
  const void* packed = nullptr;
};
SAMEBITS_DECLARE_JOB(RecurrentForwardJob);

// Walks the other way, and leaves the gates' gradients by row for plain products to finish.
struct RecurrentBackwardJob : RecurrentPass {
  Sequence d_output;  // Absent stands for zeros.
  const void* saved = nullptr;
  void* d_h = nullptr;          // The gradient of the last state, and then of the first.
  void* d_memory = nullptr;     // Likewise.
  void* d_zh = nullptr;         // (rows, gate_width). Also d_zx, but for the next member.
  void* d_last_zx = nullptr;    // (rows, units): the last gate of d_zx, if the gradient is split.
  void* d_projected = nullptr;  // (rows, width), if there is a projection.
};
SAMEBITS_DECLARE_JOB(RecurrentBackwardJob);

// Moves vectors between a sequence and a row-major matrix with a range of the schedule's rows. A
// sequence that is written has contiguous features.
struct RowsJob {
  DType dtype = DType::kFloat32;
  Schedule schedule;
  Range rows;
  int64_t width = 0;
  Sequence sequence;
  void* matrix = nullptr;
  int64_t matrix_stride = 0;
  bool to_matrix = true;
};
SAMEBITS_DECLARE_JOB(RowsJob);

namespace cpu {

// A copy of the weights in the order that the forward job reads them.
std::shared_ptr<void> pack(Context& context, const Recurrence& layer);

}  // namespace cpu
}  // namespace samebits
