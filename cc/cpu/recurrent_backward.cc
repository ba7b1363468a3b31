#include "samebits/cpu/recurrent_team.h"
#include "samebits/cpu/simd/gates.h"

namespace samebits::cpu {
namespace {

template <class T>
class Backward {
 public:
  Backward(Context& context, const RecurrentBackwardJob& job)
      : isa_(context.isa()),
        job_(job),
        layer_(job.layer),
        schedule_(job.schedule),
        scratch_(context, Device::cpu()),
        team_(context, scratch_, job, 0, panel_width<T>(isa_), panel_width<T>(isa_)),
        stride_(larger(team_.most_units(), team_.most_columns())),
        products_(scratch_, team_.grid(), team_.most_sequences() * stride_),
        d_output_(scratch_, team_.grid(), stride_),
        workspace_(scratch_, team_.grid(),
                   workspace_size<T>(team_.most_sequences(), stride_,
                                     larger(layer_.gate_width(), layer_.width))),
        zeros_(scratch_.take<T>(stride_)),
        state_{layer_.state_weights.as<const T>(), layer_.gate_width()},
        projection_{layer_.projection.as<const T>(), layer_.projects() ? layer_.width : 0} {
    std::fill_n(zeros_, stride_, T{0});
  }

  void run() {
    if (schedule_.steps > 1) {
      const int64_t panel = panel_width<T>(isa_);
      state_.packed = scratch_.take<T>(round_up(layer_.width, panel) * state_.depth);
      projection_.packed = scratch_.take<T>(round_up(layer_.units, panel) * projection_.depth);
      team_.share_weights([&](const Part& part) {
        pack(state_, part.columns);
        if (layer_.projects()) pack(projection_, part.units);
      });
    }
    // A part's product gives the gradient of its own columns of h, which is all that its gates need
    // at the next step. So the two share a phase.
    team_.run([&](const auto& each) {
      for (int64_t n = 0; n < schedule_.steps; ++n) {
        each([&](const Part& part) {
          if (n > 0) carry(part, n - 1);
          layer_.projects() ? collect(part, n) : step(part, n);
        });
        if (layer_.projects()) each([&](const Part& part) { step(part, n); });
      }
      each([&](const Part& part) { carry(part, schedule_.steps - 1); });
    });
  }

 private:
  struct Weights {
    Matrix<const T> matrix;
    int64_t depth;
    T* packed = nullptr;
  };

  void pack(const Weights& weights, Range columns) const {
    const Packing<T> packing = {weights.matrix.from(0, columns.begin), weights.depth,
                                columns.size(), packed_panels(isa_, weights.packed, weights.depth),
                                columns.begin / lanes<T>(isa_)};
    SAMEBITS_FOR_ISA(isa_, pack(packing));
  }

  // Some rows of a row-major `a` times some columns of the weights, into the part's buffer.
  const T* product(const Part& part, const void* a, Range rows, const Weights& weights,
                   Range columns, int64_t n) const {
    const int64_t k = weights.depth;
    multiply(isa_,
             Product<T>{.m = rows.size(),
                        .n = columns.size(),
                        .k = k,
                        .a = {static_cast<const T*>(a) + rows.begin * k, k},
                        .b = weights.matrix.from(0, columns.begin),
                        .packed_b = weights.packed != nullptr ? weights.packed + columns.begin * k
                                                              : nullptr,
                        .c = products_[part],
                        .c_stride = stride_,
                        .backwards = n % 2 == 1},
             workspace_[part]);
    return products_[part];
  }

  T* d_h(const Part& part, int64_t b) const {
    return static_cast<T*>(job_.d_h) + b * layer_.width + part.columns.begin;
  }

  const T* d_output(const Part& part, int64_t t, int64_t b) const {
    if (job_.d_output.data == nullptr) return zeros_;
    const int64_t stride = job_.d_output.feature_stride;
    const T* const first = job_.d_output.at<T>(schedule_, t, b) + part.columns.begin * stride;
    if (stride == 1) return first;
    copy_strided(first, stride, part.columns.size(), d_output_[part]);
    return d_output_[part];
  }

  // Takes the gates' gradients of step n back to the h that it started from.
  void carry(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    const T* from = product(part, job_.d_zh, rows, state_, part.columns, n);
    for (int64_t row = rows.begin; row < rows.end; ++row, from += stride_) {
      std::copy_n(from, part.columns.size(), d_h(part, schedule_.sequence_of(t, row)));
    }
  }

  // Adds up the gradient of the projection's result.
  void collect(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t b = schedule_.sequence_of(t, row);
      const T* const from_output = d_output(part, t, b);
      const T* const from_next = d_h(part, b);
      T* const sum = static_cast<T*>(job_.d_projected) + row * layer_.width + part.columns.begin;
      for (int64_t j = 0; j < part.columns.size(); ++j) sum[j] = from_output[j] + from_next[j];
    }
  }

  void step(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    const T* const d_unprojected =
        layer_.projects() ? product(part, job_.d_projected, rows, projection_, part.units, n)
                          : nullptr;
    const int64_t first = part.units.begin;
    T* const d_last_zx = static_cast<T*>(job_.d_last_zx);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t b = schedule_.sequence_of(t, row);
      const BackwardGates<T> gates = {
          .cell = layer_.cell,
          .count = part.units.size(),
          .units = layer_.units,
          .saved = static_cast<const T*>(job_.saved) + row * layer_.saved_width() + first,
          .d_output = layer_.projects() ? zeros_ : d_output(part, t, b),
          .d_next = layer_.projects() ? d_unprojected + (row - rows.begin) * stride_ : d_h(part, b),
          .d_memory = static_cast<T*>(job_.d_memory) + b * layer_.units + first,
          .d_zh = static_cast<T*>(job_.d_zh) + row * layer_.gate_width() + first,
          .d_last_zx = d_last_zx != nullptr ? d_last_zx + row * layer_.units + first : nullptr,
          .saved_stride = layer_.saved_width()};
      SAMEBITS_FOR_ISA(isa_, apply(gates));
    }
  }

  Isa isa_;
  const RecurrentBackwardJob& job_;
  const Recurrence& layer_;
  const Schedule& schedule_;
  Scratch scratch_;
  Team team_;
  int64_t stride_;
  Buffers<T> products_;
  Buffers<T> d_output_;
  Buffers<T> workspace_;
  T* zeros_;
  Weights state_;
  Weights projection_;
};

}  // namespace

void run(Context& context, const RecurrentBackwardJob& job) {
  visit_floating(job.layer.dtype, [&]<class T>(T) { Backward<T>(context, job).run(); });
}

}  // namespace samebits::cpu
