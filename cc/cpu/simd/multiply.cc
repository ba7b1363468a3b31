#include <cstring>

#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

constexpr int kPanelRegisters = panel_registers(kIsa);

template <class T>
constexpr int64_t kPanel = panel_width<T>(kIsa);

// Where one tile's operands start.
template <class T>
struct Tile {
  const T* a;
  const T* b;
  T* c;
  int64_t c_stride;
  const T* bias;
};

// One leaf at a time in registers; the sum of the leaves lives in c.
template <class T, int Rows, int Registers>
[[gnu::noinline]] void multiply_tile(const Block<T>& block, const Tile<T>& tile) {
  using V = Vec<T>;
  constexpr int kL = kLanes<T>;
  const int64_t a_stride = block.a_stride;
  const int64_t b_stride = block.b.row_stride;
  const int64_t panel_stride = block.b.panel_stride;
  const T* a = tile.a;
  const T* b = tile.b;
  const auto b_at = [&](int v) {
    return V::load(b + v / kPanelRegisters * panel_stride + v % kPanelRegisters * kL);
  };

  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
    __builtin_prefetch(tile.c + r * tile.c_stride, 1);
    __builtin_prefetch(tile.c + r * tile.c_stride + Registers * kL - 1, 1);
  }

  int64_t left = block.depth;
  bool resume = block.resume;
  do {
    V sums[Rows][Registers];
    const auto each = [&](const auto& action) __attribute__((always_inline)) {
      SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
        SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
          action(sums[r][v], tile.c + r * tile.c_stride + v * kL, v);
        }
      }
    };
    each([](V& sum, T*, int) { sum = V(0); });

    const int64_t leaf = smaller(left, numerics::kLeaf);
    left -= leaf;
    _Pragma("GCC unroll 4") for (const T* const end = a + leaf; a != end; ++a, b += b_stride) {
      // The smaller operand stays in registers while the other passes through.
      if constexpr (Registers <= Rows) {
        V columns[Registers];
        SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) columns[v] = b_at(v);
        SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
          const V row(a[r * a_stride]);
          SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
            sums[r][v] = fma(row, columns[v], sums[r][v]);
          }
        }
      } else {
        V rows[Rows];
        SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) rows[r] = V(a[r * a_stride]);
        SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
          const V column = b_at(v);
          SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
            sums[r][v] = fma(rows[r], column, sums[r][v]);
          }
        }
      }
    }

    if (resume) {
      each([](V& sum, T* c, int) { sum = V::load(c) + sum; });
    } else {
      each([](V& sum, T*, int) { sum = V(0) + sum; });  // A leaf can underflow to -0.
    }
    if (left == 0 && block.finish) {
      if (tile.bias != nullptr) {
        each([&](V& sum, T*, int v) { sum = sum + V::load(tile.bias + v * kL); });
      }
      each([](V& sum, T*, int) { sum = numerics::canonical(sum); });
    }
    each([](V& sum, T* c, int) { sum.store(c); });
    resume = true;
  } while (left > 0);
}

template <class T, int Rows, int Registers = kPanelRegisters>
void multiply_narrow_tile(const Block<T>& block, const Tile<T>& tile, int64_t columns) {
  if constexpr (Registers > 1) {
    if (columns <= (Registers - 1) * kLanes<T>) {
      return multiply_narrow_tile<T, Rows, Registers - 1>(block, tile, columns);
    }
  }
  multiply_tile<T, Rows, Registers>(block, tile);
}

// The last panel. If it ends within a register, a copy of c stands in for it.
template <class T, int Rows>
void multiply_edge(const Block<T>& block, const Tile<T>& tile, int64_t columns) {
  if (columns % kLanes<T> == 0) return multiply_narrow_tile<T, Rows>(block, tile, columns);
  T c[Rows][kPanel<T>] = {};
  T bias[kPanel<T>] = {};
  const size_t bytes = columns * sizeof(T);
  if (tile.bias != nullptr) std::memcpy(bias, tile.bias, bytes);
  for (int r = 0; block.resume && r < Rows; ++r) {
    std::memcpy(c[r], tile.c + r * tile.c_stride, bytes);
  }
  multiply_narrow_tile<T, Rows>(
      block, {tile.a, tile.b, &c[0][0], kPanel<T>, tile.bias != nullptr ? bias : nullptr}, columns);
  for (int r = 0; r < Rows; ++r) std::memcpy(tile.c + r * tile.c_stride, c[r], bytes);
}

template <class T, int Rows = kTileRows>
void multiply_rows(const Block<T>& block, int64_t row, int64_t rows) {
  if constexpr (Rows > 1) {
    if (rows < Rows) return multiply_rows<T, Rows - 1>(block, row, rows);
  }
  const auto tile_at = [&](int64_t column) -> Tile<T> {
    return {block.a + row * block.a_stride,
            block.b.data + column / kPanel<T> * block.b.panel_stride,
            block.c + row * block.c_stride + column, block.c_stride,
            block.bias != nullptr ? block.bias + column : nullptr};
  };
  // Few rows take several panels at once, since hiding an FMA's latency takes eight sums.
  constexpr int kWide = ceil_div(8, int64_t{Rows} * kPanelRegisters);
  int64_t column = 0;
  for (; column + kWide * kPanel<T> <= block.columns; column += kWide * kPanel<T>) {
    multiply_tile<T, Rows, kWide * kPanelRegisters>(block, tile_at(column));
  }
  for (; column < block.columns; column += kPanel<T>) {
    multiply_edge<T, Rows>(block, tile_at(column), smaller(block.columns - column, kPanel<T>));
  }
}

}  // namespace

template <class T>
void multiply(const Block<T>& block) {
  for (int64_t row = 0; row < block.rows;) {
    // Two middling tiles run faster than a full one and a sliver.
    const int64_t left = block.rows - row;
    const int64_t rows = left == 7 ? 4 : left == 8 || left == 10 ? 5 : smaller(left, kTileRows);
    multiply_rows(block, row, rows);
    row += rows;
  }
}

template void multiply(const Block<float>&);
template void multiply(const Block<double>&);

}  // namespace samebits::cpu::SAMEBITS_ISA
