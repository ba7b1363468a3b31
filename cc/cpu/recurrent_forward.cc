#include <numeric>

#include "samebits/cpu/recurrent_team.h"
#include "samebits/cpu/simd/gates.h"

namespace samebits::cpu {
namespace {

// The weights as panels, in one block of memory. The gates are interleaved a register at a time,
// so any range of units is one range of columns, and a unit's gates come out side by side.
template <class T>
class PackedWeights {
 public:
  PackedWeights(Isa isa, const Recurrence& layer)
      : isa_(isa),
        layer_(layer),
        padded_(round_up(columns_of({0, layer.units}).end, panel_width<T>(isa))) {}

  // Units can be cut at multiples of this without cutting a panel.
  int64_t unit() const {
    return panel_width<T>(isa_) / std::gcd(panel_registers(isa_), layer_.traits.gates);
  }

  Range columns_of(Range units) const {
    return {layer_.traits.gates * units.begin,
            layer_.traits.gates * round_up(units.end, lanes<T>(isa_))};
  }

  // Where each part starts.
  int64_t input() const { return 0; }
  int64_t state() const { return padded_ * layer_.features; }
  int64_t input_bias() const { return state() + padded_ * layer_.width; }
  int64_t state_bias() const { return input_bias() + padded_; }
  int64_t projection() const { return state_bias() + padded_; }
  int64_t size() const {
    return projection() +
           (layer_.projects() ? round_up(layer_.width, panel_width<T>(isa_)) * layer_.units : 0);
  }

  void fill(T* data, const Part& part) const {
    fill_gates(layer_.input_weights, layer_.features, part.units, data + input());
    fill_gates(layer_.state_weights, layer_.width, part.units, data + state());
    fill_gates({layer_.input_bias, 1, 0}, 1, part.units, data + input_bias());
    fill_gates({layer_.state_bias, 1, 0}, 1, part.units, data + state_bias());
    if (!layer_.projects()) return;
    const Packing<T> packing = {
        layer_.projection.as<const T>().from(part.columns.begin, 0).transposed(), layer_.units,
        part.columns.size(), packed_panels(isa_, data + projection(), layer_.units),
        part.columns.begin / lanes<T>(isa_)};
    SAMEBITS_FOR_ISA(isa_, pack(packing));
  }

 private:
  void fill_gates(Matrix<const void> weights, int64_t depth, Range units, T* to) const {
    if (weights.data == nullptr) return;
    const int gates = layer_.traits.gates;
    for (int gate = 0; gate < gates; ++gate) {
      const Packing<T> packing = {
          weights.as<const T>().from(gate * layer_.units + units.begin, 0).transposed(),
          depth,
          units.size(),
          packed_panels(isa_, to, depth),
          units.begin / lanes<T>(isa_) * gates + gate,
          gates};
      SAMEBITS_FOR_ISA(isa_, pack(packing));
    }
  }

  Isa isa_;
  const Recurrence& layer_;
  int64_t padded_;
};

// The input's product is taken for about this many rows at once, whatever the sequence's length.
constexpr int64_t kChunkRows = 48;

template <class T>
class Forward {
 public:
  Forward(Context& context, const RecurrentForwardJob& job)
      : isa_(context.isa()),
        job_(job),
        layer_(job.layer),
        schedule_(job.schedule),
        scratch_(context, Device::cpu()),
        layout_(isa_, layer_),
        team_(context, scratch_, job, layer_.gate_width() * layer_.features, layout_.unit(),
              panel_width<T>(isa_)),
        chunk_(smaller(schedule_.steps, ceil_div(kChunkRows, team_.most_sequences()))),
        // One register more keeps the rows of a tile out of each other's cache sets.
        z_stride_(larger(layout_.columns_of({0, team_.most_units()}).end, team_.most_columns()) +
                  16),
        gathered_(buffers(chunk_ * team_.most_sequences() * largest_depth())),
        zx_(buffers(chunk_ * team_.most_sequences() * z_stride_)),
        zh_(buffers(team_.most_sequences() * z_stride_)),
        workspace_(buffers(
            workspace_size<T>(chunk_ * team_.most_sequences(), z_stride_, largest_depth()))),
        next_zx_(scratch_, team_.grid(), 1) {}

  void run() {
    const int64_t state_size = schedule_.batch * layer_.width;
    if (layer_.projects()) {
      unprojected_ = scratch_.take<T>(schedule_.batch * layer_.units);
    } else if (team_.in_lockstep()) {
      for (T*& copy : copies_of_h_) {
        copy = scratch_.take<T>(state_size);
        std::copy_n(h(), state_size, copy);
      }
    }
    T* const unfilled = job_.packed == nullptr ? scratch_.take<T>(layout_.size()) : nullptr;
    weights_ = unfilled != nullptr ? unfilled : static_cast<const T*>(job_.packed);

    // A lone step is so short that the threads' meetings would show. One phase does it all, if no
    // part needs another's weights or can overwrite another's input.
    if (schedule_.steps == 1 && team_.grid().rows == 1 && team_.in_lockstep() &&
        !layer_.projects() && job_.input.data != job_.output.data) {
      return team_.run([&](const auto& each) {
        each([&](const Part& part) {
          if (unfilled != nullptr) layout_.fill(unfilled, part);
          multiply_input(part, 0);
          step(part, 0);
        });
      });
    }

    if (unfilled != nullptr) {
      team_.share_weights([&](const Part& part) { layout_.fill(unfilled, part); });
    }
    team_.run([&](const auto& each) {
      for (int64_t n = 0; n < schedule_.steps; ++n) {
        if (n % chunk_ == 0) each([&](const Part& part) { multiply_input(part, n); });
        each([&](const Part& part) { step(part, n); });
        if (layer_.projects()) each([&](const Part& part) { project(part, n); });
      }
    });
  }

 private:
  Buffers<T> buffers(int64_t size) { return {scratch_, team_.grid(), size}; }
  int64_t largest_depth() const { return std::max({layer_.features, layer_.width, layer_.units}); }
  T* h() const { return static_cast<T*>(job_.h); }
  T* saved(int64_t row) const { return static_cast<T*>(job_.saved) + row * layer_.saved_width(); }

  // z = a w + bias, for some columns of the packed weights that start at `weights`.
  void multiply_into(T* z, const Part& part, const T* a, int64_t rows, int64_t depth,
                     int64_t weights, Range columns, const T* bias, bool backwards = false) const {
    multiply(isa_,
             Product<T>{.m = rows,
                        .n = columns.size(),
                        .k = depth,
                        .a = {a, depth},
                        .packed_b = weights_ + weights + columns.begin * depth,
                        .bias = bias != nullptr ? bias + columns.begin : nullptr,
                        .c = z,
                        .c_stride = z_stride_,
                        .backwards = backwards},
             workspace_[part]);
  }

  // The vectors that a (batch, width) matrix holds for some rows of step t, one after another.
  const T* active(const Part& part, const T* matrix, int64_t width, int64_t t, Range rows) const {
    if (rows.size() == part.sequences.size()) return matrix + part.sequences.begin * width;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      std::copy_n(matrix + schedule_.sequence_of(t, row) * width, width,
                  gathered_[part] + (row - rows.begin) * width);
    }
    return gathered_[part];
  }

  void multiply_input(const Part& part, int64_t first) const {
    int64_t count = 0;
    for (int64_t n = first; n < smaller(schedule_.steps, first + chunk_); ++n) {
      const int64_t t = job_.time_of(n);
      const Range rows = schedule_.rows_at(t, part.sequences);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        copy_strided(job_.input.at<T>(schedule_, t, schedule_.sequence_of(t, row)),
                     job_.input.feature_stride, layer_.features,
                     gathered_[part] + count++ * layer_.features);
      }
    }
    multiply_into(zx_[part], part, gathered_[part], count, layer_.features, layout_.input(),
                  layout_.columns_of(part.units),
                  layer_.input_bias != nullptr ? weights_ + layout_.input_bias() : nullptr);
    *next_zx_[part] = zx_[part];
  }

  void step(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    const int64_t width = layer_.width;
    const T* const previous =
        active(part, copies_of_h_[0] != nullptr ? copies_of_h_[n % 2] : h(), width, t, rows);
    multiply_into(zh_[part], part, previous, rows.size(), width, layout_.state(),
                  layout_.columns_of(part.units),
                  layer_.state_bias != nullptr ? weights_ + layout_.state_bias() : nullptr,
                  n % 2 == 1);

    const T*& zx = *next_zx_[part];
    for (int64_t i = 0; i < rows.size(); ++i, zx += z_stride_) {
      const int64_t row = rows.begin + i;
      const int64_t b = schedule_.sequence_of(t, row);
      const int64_t first = b * layer_.units + part.units.begin;
      const bool keep = job_.saved != nullptr;
      if (keep) {
        std::copy_n(previous + i * width + part.columns.begin, part.columns.size(),
                    saved(row) + layer_.saved_h_column() + part.columns.begin);
      }
      const ForwardGates<T> gates = {.cell = layer_.cell,
                                     .count = part.units.size(),
                                     .units = layer_.units,
                                     .zx = zx,
                                     .zh = zh_[part] + i * z_stride_,
                                     .memory = static_cast<T*>(job_.memory) + first,
                                     .h = (layer_.projects() ? unprojected_ : h()) + first,
                                     .saved = keep ? saved(row) + part.units.begin : nullptr};
      SAMEBITS_FOR_ISA(isa_, apply(gates));
      if (!layer_.projects()) {
        publish(part, n, b);
      } else if (keep) {
        std::copy_n(gates.h, gates.count, gates.saved + layer_.saved_unprojected_column());
      }
    }
  }

  void project(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    multiply_into(zh_[part], part, active(part, unprojected_, layer_.units, t, rows), rows.size(),
                  layer_.units, layout_.projection(), part.columns, nullptr);
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t b = schedule_.sequence_of(t, rows.begin + i);
      std::copy_n(zh_[part] + i * z_stride_, part.columns.size(),
                  h() + b * layer_.width + part.columns.begin);
      publish(part, n, b);
    }
  }

  // Hands the new h of a sequence to the output and to the next step.
  void publish(const Part& part, int64_t n, int64_t b) const {
    const int64_t first = b * layer_.width + part.columns.begin;
    if (job_.output.data != nullptr) {
      std::copy_n(h() + first, part.columns.size(),
                  job_.output.at<T>(schedule_, job_.time_of(n), b) + part.columns.begin);
    }
    if (copies_of_h_[0] != nullptr) {
      std::copy_n(h() + first, part.columns.size(), copies_of_h_[(n + 1) % 2] + first);
    }
  }

  Isa isa_;
  const RecurrentForwardJob& job_;
  const Recurrence& layer_;
  const Schedule& schedule_;
  Scratch scratch_;
  PackedWeights<T> layout_;
  Team team_;
  int64_t chunk_;  // Steps.
  int64_t z_stride_;
  Buffers<T> gathered_;
  Buffers<T> zx_;
  Buffers<T> zh_;
  Buffers<T> workspace_;
  Buffers<const T*> next_zx_;
  const T* weights_ = nullptr;
  T* unprojected_ = nullptr;
  // Parts in lockstep read all of h while others write theirs, so they read one copy and write the
  // other.
  T* copies_of_h_[2] = {};
};

}  // namespace

void run(Context& context, const RecurrentForwardJob& job) {
  visit_floating(job.layer.dtype, [&]<class T>(T) { Forward<T>(context, job).run(); });
}

std::shared_ptr<void> pack(Context& context, const Recurrence& layer) {
  return visit_floating(layer.dtype, [&]<class T>(T) {
    const PackedWeights<T> layout(context.isa(), layer);
    std::shared_ptr<void> memory = allocate(context, Device::cpu(), layout.size(), sizeof(T));
    layout.fill(static_cast<T*>(memory.get()), {0, {}, {0, layer.units}, {0, layer.width}});
    return memory;
  });
}

}  // namespace samebits::cpu
