// The pieces that both passes of the recurrent engine queue between their own kernels.
#pragma once

#include "samebits/kernels/matmul.h"
#include "samebits/kernels/recurrent.h"

namespace samebits::cuda {

// Rows of a schedule that lie one after another.
template <class T>
struct Rows {
  T* data;
  int64_t stride;
};

template <class T>
class Steps {
 public:
  Steps(Context& context, const RecurrentPass& pass) : context_(context), pass_(pass) {}

  Range rows_at(int64_t t) const {
    return {pass_.host_schedule.first_row(t), pass_.host_schedule.first_row(t + 1)};
  }

  // A (batch, width) state, seen as a sequence that is the same at every step.
  Sequence state(void* data) const { return {.data = data, .batch_stride = pass_.layer.width}; }

  void gather(const Sequence& from, Range rows, int64_t width, Rows<T> to) const {
    run(context_, RowsJob{dtype_of<T>(), pass_.schedule, rows, width, from, to.data, to.stride});
  }

  void scatter(Rows<T> from, Range rows, int64_t width, const Sequence& to) const {
    run(context_,
        RowsJob{dtype_of<T>(), pass_.schedule, rows, width, to, from.data, from.stride, false});
  }

  // A contiguous (m, n) out = a b + bias.
  void multiply(int64_t m, int64_t n, int64_t k, Matrix<const void> a, Matrix<const void> b,
                const void* bias, T* out) const {
    run(context_, MatmulJob{dtype_of<T>(), m, n, k, a, b, bias, out, n});
  }

 private:
  Context& context_;
  const RecurrentPass& pass_;
};

}  // namespace samebits::cuda
