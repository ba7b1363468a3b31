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
  Forward(Context& context, const RecurrentForwardJob& job, bool starts_backwards)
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
        next_zx_(scratch_, team_.grid(), 1),
        packed_(static_cast<const T*>(job.packed)),
        starts_backwards_(starts_backwards) {}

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
    // A lone step reads each weight once, and so reads it where it lies.
    if (packed_ == nullptr && schedule_.steps > 1) {
      T* const unfilled = scratch_.take<T>(layout_.size());
      team_.share_weights([&](const Part& part) { layout_.fill(unfilled, part); });
      packed_ = unfilled;
    }

    // A lone step is so short that the threads' meetings would show. One phase does both products,
    // if no part can overwrite another's input.
    const bool at_once =
        schedule_.steps == 1 && !(team_.in_lockstep() && job_.input.data == job_.output.data);
    team_.run([&](const auto& each) {
      for (int64_t n = 0; n < schedule_.steps; ++n) {
        if (!at_once && n % chunk_ == 0) each([&](const Part& part) { multiply_input(part, n); });
        each([&](const Part& part) {
          if (at_once && !backwards(n)) multiply_input(part, n);
          multiply_state(part, n);
          if (at_once && backwards(n)) multiply_input(part, n);
          apply_gates(part, n);
        });
        if (layer_.projects()) each([&](const Part& part) { project(part, n); });
      }
    });
  }

 private:
  Buffers<T> buffers(int64_t size) { return {scratch_, team_.grid(), size}; }
  int64_t largest_depth() const { return std::max({layer_.features, layer_.width, layer_.units}); }
  T* h() const { return static_cast<T*>(job_.h); }
  T* saved(int64_t row) const { return static_cast<T*>(job_.saved) + row * layer_.saved_width(); }

  // Each step walks the weights the other way, and so first meets those that are still in the
  // cache.
  bool backwards(int64_t n) const {
    return packed_ != nullptr && (n % 2 == 1) != starts_backwards_;
  }

  // Packed weights interleave the gates. Otherwise each has a block of z.
  int64_t gate_stride(const Part& part) const {
    return packed_ != nullptr ? lanes<T>(isa_) : round_up(part.units.size(), lanes<T>(isa_));
  }

  struct Operands {
    Matrix<const void> weights;
    const void* bias;
    int64_t depth;
    int64_t packed_weights;  // Where they start, if they are packed.
    int64_t packed_bias;
  };

  // z = a weights + bias, for a part's gates at step n.
  void multiply_gates(T* z, const Part& part, const T* a, int64_t rows, const Operands& by,
                      int64_t n) const {
    Product<T> product = {
        .m = rows, .k = by.depth, .a = {a, by.depth}, .c = z, .c_stride = z_stride_};
    if (packed_ != nullptr) {
      const Range columns = layout_.columns_of(part.units);
      product.n = columns.size();
      product.packed_b = packed_ + by.packed_weights + columns.begin * by.depth;
      if (by.bias != nullptr) product.bias = packed_ + by.packed_bias + columns.begin;
      product.backwards = backwards(n);
      return multiply(isa_, product, workspace_[part]);
    }
    product.n = part.units.size();
    for (int gate = 0; gate < layer_.traits.gates; ++gate, product.c += gate_stride(part)) {
      const int64_t first = gate * layer_.units + part.units.begin;
      product.b = by.weights.template as<const T>().from(first, 0).transposed();
      if (by.bias != nullptr) product.bias = static_cast<const T*>(by.bias) + first;
      multiply(isa_, product, workspace_[part]);
      // Stale subnormals in the padding would slow the gates down.
      for (int64_t row = 0; row < rows; ++row) {
        T* const own = product.c + row * z_stride_;
        std::fill(own + product.n, own + gate_stride(part), T{0});
      }
    }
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
    multiply_gates(zx_[part], part, gathered_[part], count,
                   {layer_.input_weights, layer_.input_bias, layer_.features, layout_.input(),
                    layout_.input_bias()},
                   first);
    *next_zx_[part] = zx_[part];
  }

  void multiply_state(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    const int64_t width = layer_.width;
    const T* const previous =
        active(part, copies_of_h_[0] != nullptr ? copies_of_h_[n % 2] : h(), width, t, rows);
    multiply_gates(
        zh_[part], part, previous, rows.size(),
        {layer_.state_weights, layer_.state_bias, width, layout_.state(), layout_.state_bias()}, n);
    for (int64_t i = 0; job_.saved != nullptr && i < rows.size(); ++i) {
      std::copy_n(previous + i * width + part.columns.begin, part.columns.size(),
                  saved(rows.begin + i) + layer_.saved_h_column() + part.columns.begin);
    }
  }

  void apply_gates(const Part& part, int64_t n) const {
    const int64_t t = job_.time_of(n);
    const Range rows = schedule_.rows_at(t, part.sequences);
    const int64_t gap = gate_stride(part);
    const int64_t register_stride = lanes<T>(isa_) * (packed_ != nullptr ? layer_.traits.gates : 1);
    const T*& zx = *next_zx_[part];
    for (int64_t i = 0; i < rows.size(); ++i, zx += z_stride_) {
      const int64_t row = rows.begin + i;
      const int64_t b = schedule_.sequence_of(t, row);
      const int64_t first = b * layer_.units + part.units.begin;
      const bool keep = job_.saved != nullptr;
      const ForwardGates<T> gates = {.cell = layer_.cell,
                                     .count = part.units.size(),
                                     .units = layer_.units,
                                     .zx = zx,
                                     .zh = zh_[part] + i * z_stride_,
                                     .gate_stride = gap,
                                     .register_stride = register_stride,
                                     .memory = static_cast<T*>(job_.memory) + first,
                                     .h = (layer_.projects() ? unprojected_ : h()) + first,
                                     .saved = keep ? saved(row) + part.units.begin : nullptr,
                                     .saved_stride = layer_.saved_width()};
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
    const int64_t k = layer_.units;
    const int64_t start = layout_.projection() + part.columns.begin * k;
    multiply(
        isa_,
        Product<T>{.m = rows.size(),
                   .n = part.columns.size(),
                   .k = k,
                   .a = {active(part, unprojected_, k, t, rows), k},
                   .b = layer_.projection.as<const T>().from(part.columns.begin, 0).transposed(),
                   .packed_b = packed_ != nullptr ? packed_ + start : nullptr,
                   .c = zh_[part],
                   .c_stride = z_stride_},
        workspace_[part]);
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
  const T* packed_;  // Or none.
  bool starts_backwards_;
  T* unprojected_ = nullptr;
  // Parts in lockstep read all of h while others write theirs, so they read one copy and write the
  // other.
  T* copies_of_h_[2] = {};
};

}  // namespace

void run(Context& context, const RecurrentForwardJob& job) {
  // A server steps one layer again and again, so the weights' walk turns between calls too.
  thread_local bool backwards = false;
  visit_floating(job.layer.dtype, [&]<class T>(T) { Forward<T>(context, job, backwards).run(); });
  backwards = backwards != (job.schedule.steps % 2 == 1);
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
