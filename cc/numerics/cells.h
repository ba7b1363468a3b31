// The recurrent cells, one unit at a time. The engines do the products, the time loop and the rest.
//
// Two things pass from step to step: the output h, through the state weights, and a `memory` that
// stays with its unit. A cell supplies:
//
//   forward   From zx = x Wi + bi and zh = h Wh + bh, one of each for each gate, updates `memory`,
//             fills `saved` with what backward needs, and returns the new h.
//   backward  Takes the gradient of h in two parts, from the layer's output and from the next
//             step's product. Updates `d_memory`, and fills d_zx, and d_zh if that differs.
#pragma once

#include "samebits/numerics/exponential.h"
#include "samebits/numerics/lane.h"
#include "samebits/numerics/type_list.h"

namespace samebits::numerics {

struct CellTraits {
  int gates = 0;
  int saved = 0;                // Values kept for backward, for each unit.
  bool memory_is_h = false;     // The cell has no state beside h.
  bool split_gradient = false;  // d_zh differs from d_zx, in the last gate alone.
};

// i = sigmoid(z0), o = sigmoid(z1), g = elu(z2), c' = c + g i, h' = tanh(c') o.
struct Lltm {
  static constexpr CellTraits kTraits{.gates = 3, .saved = 4};

  template <class V>
  SAMEBITS_INLINE static V forward(const V* zx, const V* zh, V& memory, V* saved) {
    const V i = saved[0] = sigmoid(zx[0] + zh[0]);
    const V o = saved[1] = sigmoid(zx[1] + zh[1]);
    const V g = saved[2] = elu(zx[2] + zh[2], V(1));
    memory = fma(g, i, memory);
    saved[3] = tanh(memory);
    return saved[3] * o;
  }

  template <class V>
  SAMEBITS_INLINE static void backward(const V* saved, V d_output, V d_next, V& d_memory, V* d_zx,
                                       V* /*d_zh*/) {
    const V i = saved[0], o = saved[1], g = saved[2], tanh_c = saved[3];
    const V d_h = d_output + d_next;
    d_memory = fma(d_h * o, tanh_slope(tanh_c), d_memory);
    d_zx[0] = (d_memory * g) * sigmoid_slope(i);
    d_zx[1] = (d_h * tanh_c) * sigmoid_slope(o);
    d_zx[2] = (d_memory * i) * select(g > V(0), V(1), g + V(1));
  }
};

// i, f, o = sigmoid(z0, z1, z3), g = tanh(z2), c' = f c + i g, h' = tanh(c') o.
struct Lstm {
  static constexpr CellTraits kTraits{.gates = 4, .saved = 6};

  template <class V>
  SAMEBITS_INLINE static V forward(const V* zx, const V* zh, V& memory, V* saved) {
    const V i = saved[0] = sigmoid(zx[0] + zh[0]);
    const V f = saved[1] = sigmoid(zx[1] + zh[1]);
    const V g = saved[2] = tanh(zx[2] + zh[2]);
    const V o = saved[3] = sigmoid(zx[3] + zh[3]);
    saved[4] = memory;
    memory = fma(f, memory, i * g);
    saved[5] = tanh(memory);
    return saved[5] * o;
  }

  template <class V>
  SAMEBITS_INLINE static void backward(const V* saved, V d_output, V d_next, V& d_memory, V* d_zx,
                                       V* /*d_zh*/) {
    const V i = saved[0], f = saved[1], g = saved[2], o = saved[3], c = saved[4], tanh_c = saved[5];
    const V d_h = d_output + d_next;
    const V d_c = fma(d_h * o, tanh_slope(tanh_c), d_memory);
    d_zx[0] = (d_c * g) * sigmoid_slope(i);
    d_zx[1] = (d_c * c) * sigmoid_slope(f);
    d_zx[2] = (d_c * i) * tanh_slope(g);
    d_zx[3] = (d_h * tanh_c) * sigmoid_slope(o);
    d_memory = d_c * f;
  }
};

// r = sigmoid(z0), u = sigmoid(z1), n = tanh(zx2 + r zh2), h' = n + u (h - n).
struct Gru {
  static constexpr CellTraits kTraits{
      .gates = 3, .saved = 5, .memory_is_h = true, .split_gradient = true};

  template <class V>
  SAMEBITS_INLINE static V forward(const V* zx, const V* zh, V& memory, V* saved) {
    const V r = saved[0] = sigmoid(zx[0] + zh[0]);
    const V u = saved[1] = sigmoid(zx[1] + zh[1]);
    const V n = saved[2] = tanh(fma(r, zh[2], zx[2]));
    saved[3] = zh[2];
    saved[4] = memory - n;
    memory = fma(u, saved[4], n);
    return memory;
  }

  template <class V>
  SAMEBITS_INLINE static void backward(const V* saved, V d_output, V d_next, V& d_memory, V* d_zx,
                                       V* d_zh) {
    const V r = saved[0], u = saved[1], n = saved[2], zh2 = saved[3], h_minus_n = saved[4];
    // The bracket is the gradient that a call returns for its first state, so a sequence gives the
    // same bits wherever it is cut.
    const V d_h = d_output + (d_next + d_memory);
    d_zx[2] = (d_h * (V(1) - u)) * tanh_slope(n);
    d_zh[2] = d_zx[2] * r;
    d_zh[0] = d_zx[0] = (d_zx[2] * zh2) * sigmoid_slope(r);
    d_zh[1] = d_zx[1] = (d_h * h_minus_n) * sigmoid_slope(u);
    d_memory = d_h * u;
  }
};

using Cells = TypeList<Lltm, Lstm, Gru>;

}  // namespace samebits::numerics
