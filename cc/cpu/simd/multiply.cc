#include <cstring>

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/step.h"
#include "samebits/cpu/simd/tiles.h"
#include "samebits/cpu/simd/vec.h"
#include "samebits/kernels/range.h"
#include "samebits/numerics/dot.h"

namespace samebits::cpu::SAMEBITS_ISA {
namespace {

constexpr int kPanelRegisters = panel_registers(kIsa);

template <class T>
constexpr int64_t kPanel = panel_width<T>(kIsa);

template <class T>
constexpr int kLeafSteps = numerics::kLeaf / (std::is_same_v<T, Pair> ? 2 : 1);

// A tile's share of the memory that is needed next, in bytes. Each step asks for one cache line.
struct Fetch {
  uintptr_t first = 0;
  uintptr_t per_step = 0;
  uintptr_t per_tile = 0;
};

// Where one tile's operands start.
template <class T>
struct Tile {
  int64_t row;
  const T* b;
  Wide<T>* c;
  int64_t c_stride;
  const Wide<T>* bias;
  Fetch fetch = {};
  const Ending* ending = nullptr;
  int64_t column = 0;  // As the ending counts.
};

// How a tile finds its operands. A stride of b that is known to be a panel's saves an addition in
// each step. A b that is read in place is fetched a panel ahead.
enum class Reading : uint8_t { kStrided, kInPlace, kPacked, kListed };

// a(r) points to the step's element of row r.
template <class T, int Rows, int Registers, class Left>
SAMEBITS_INLINE void add_step(const Left& a, const T* b, int64_t panel_stride,
                              Vec<Wide<T>> (&sums)[Rows][Registers]) {
  using V = Vec<Wide<T>>;
  const auto b_at = [&](int v) {
    return V::load(reinterpret_cast<const Wide<T>*>(b) + v / kPanelRegisters * panel_stride +
                   v % kPanelRegisters * kLanes<T>);
  };
  const auto a_at = [&](int r) { return V(*reinterpret_cast<const Wide<T>*>(a(r))); };
  // The smaller operand stays in registers while the other passes through.
  if constexpr (Registers <= Rows) {
    V columns[Registers];
    SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) columns[v] = b_at(v);
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
      const V row = a_at(r);
      SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
        sums[r][v] = take_step<T>(row, columns[v], sums[r][v]);
      }
    }
  } else {
    V rows[Rows];
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) rows[r] = a_at(r);
    SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) {
      const V column = b_at(v);
      SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
        sums[r][v] = take_step<T>(rows[r], column, sums[r][v]);
      }
    }
  }
}

// One leaf at a time in registers; the sum of the leaves lives in c.
template <class T, int Rows, int Registers, Reading kReading>
SAMEBITS_INLINE void multiply_tile(const Block<T>& block, Tile<T> tile) {
  using V = Vec<Wide<T>>;
  constexpr int kL = kLanes<T>;
  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
    prefetch<Registers * kL>(tile.c + r * tile.c_stride);
    prefetch<1>(tile.c + r * tile.c_stride + Registers * kL - 1);
  }

  const int64_t b_stride = kReading <= Reading::kInPlace ? block.b.row_stride : kPanel<T>;
  const T* a[kReading == Reading::kListed ? Rows : 1] = {block.a + tile.row * block.a_stride};
  const int64_t* step = block.a_steps;
  if constexpr (kReading == Reading::kListed) {
    SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) a[r] = block.a + block.a_starts[tile.row + r];
  }

  int64_t left = block.depth;
  bool resume = block.resume;
  do {
    V sums[Rows][Registers];
    const auto each = [&](const auto& action) __attribute__((always_inline)) {
      Wide<T>* c = tile.c;
      SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r, c += tile.c_stride) {
        SAMEBITS_UNROLL for (int v = 0; v < Registers; ++v) action(sums[r][v], c + v * kL, v);
      }
    };
    each([](V& sum, auto*, int) { sum = V(0); });

    const int64_t leaf = smaller(left, kLeafSteps<T>);
    left -= leaf;
    const auto advance = [&]() __attribute__((always_inline)) {
      tile.b += b_stride;
      if constexpr (kReading >= Reading::kPacked) {
        __builtin_prefetch(reinterpret_cast<const void*>(tile.fetch.first), 0,
                           static_cast<int>(Cache::kL2));
        tile.fetch.first += tile.fetch.per_step;
      } else if constexpr (kReading == Reading::kInPlace) {
        SAMEBITS_UNROLL for (int i = 0; i < kPanel<T>; i += 64 / sizeof(T)) {
          prefetch<Cache::kL2>(tile.b, kPanel<T> + i);
        }
      }
    };
    if constexpr (kReading == Reading::kListed) {
      _Pragma("GCC unroll 4") for (const int64_t* const end = step + leaf; step != end; ++step) {
        add_step([&](int r) { return a[r] + *step; }, tile.b, block.b.panel_stride, sums);
        advance();
      }
    } else {
      _Pragma("GCC unroll 4") for (const T* const end = a[0] + leaf; a[0] != end; ++a[0]) {
        add_step([&](int r) { return a[0] + r * block.a_stride; }, tile.b, block.b.panel_stride,
                 sums);
        advance();
      }
    }

    if (resume) {
      each([](V& sum, auto* c, int) { sum = V::load(c) + sum; });
    } else {
      each([](V& sum, auto*, int) { sum = V(0) + sum; });  // A leaf can underflow to -0.
    }
    if (left == 0 && block.finish) {
      if (tile.bias != nullptr) {
        each([&](V& sum, auto*, int v) { sum = sum + V::load(tile.bias + v * kL); });
      }
      each([](V& sum, auto*, int) { sum = numerics::canonical(sum); });
    }
    each([](V& sum, auto* c, int) { sum.store(c); });
    resume = true;
  } while (left > 0);
}

template <int Rows, int Registers>
SAMEBITS_INLINE void fetch_addend(const Tile<float>& tile) {
  if (tile.ending == nullptr || tile.ending->addend == nullptr) return;
  const float* const first = tile.ending->addend + (tile.c - tile.ending->result);
  SAMEBITS_UNROLL for (int r = 0; r < Rows; ++r) {
    prefetch<Registers * kLanes<float>>(first + r * tile.c_stride);
  }
}

template <class T>
SAMEBITS_INLINE void end_tile(const Tile<T>& tile, int64_t rows, int64_t columns) {
  if constexpr (std::is_same_v<T, float>) {
    if (tile.ending == nullptr) return;
    end_sums(*tile.ending, {tile.c, tile.c_stride}, rows, {tile.column, tile.column + columns});
  }
}

// `count` tiles, one below the other.
template <class T, int Rows, int Registers, Reading kReading = Reading::kStrided>
[[gnu::noinline]] void multiply_tiles(const Block<T>& block, const Tile<T>& first, int64_t count) {
  for (Tile<T> tile = first; count > 0; --count) {
    if constexpr (std::is_same_v<T, float>) fetch_addend<Rows, Registers>(tile);
    multiply_tile<T, Rows, Registers, kReading>(block, tile);
    end_tile(tile, Rows, Registers * kLanes<T>);
    tile.row += Rows;
    tile.fetch.first += tile.fetch.per_tile;
    tile.c += Rows * tile.c_stride;
  }
}

template <class T, int Rows, int Registers = kPanelRegisters>
void multiply_narrow(const Block<T>& block, const Tile<T>& first, int64_t count, int64_t columns) {
  if constexpr (Registers > 1) {
    if (columns <= (Registers - 1) * kLanes<T>) {
      return multiply_narrow<T, Rows, Registers - 1>(block, first, count, columns);
    }
  }
  if constexpr (Rows >= kTileRows - 1 && std::is_floating_point_v<T>) {
    if (block.a_starts != nullptr) {
      return multiply_tiles<T, Rows, Registers, Reading::kListed>(block, first, count);
    }
  }
  multiply_tiles<T, Rows, Registers>(block, first, count);
}

// A panel that ends within a register. A copy of c stands in for each tile.
template <class T, int Rows>
[[gnu::noinline]] void multiply_edge(const Block<T>& block, const Tile<T>& first, int64_t count,
                                     int64_t columns) {
  Wide<T> c[Rows][kPanel<T>] = {};
  Wide<T> bias[kPanel<T>] = {};
  const size_t bytes = columns * sizeof(T);
  if (first.bias != nullptr) std::memcpy(bias, first.bias, bytes);
  for (int64_t row = 0; row < count * Rows; row += Rows) {
    Wide<T>* const own = first.c + row * first.c_stride;
    for (int r = 0; block.resume && r < Rows; ++r)
      std::memcpy(c[r], own + r * first.c_stride, bytes);
    const Tile<T> tile = {
        first.row + row, first.b, &c[0][0], kPanel<T>, first.bias != nullptr ? bias : nullptr,
        first.fetch};
    multiply_narrow<T, Rows>(block, tile, 1, columns);
    for (int r = 0; r < Rows; ++r) std::memcpy(own + r * first.c_stride, c[r], bytes);
  }
  end_tile(first, count * Rows, columns);
}

// Tiles of `height` rows, in one panel.
template <class T, int Rows = kTileRows>
SAMEBITS_INLINE void multiply_panel(const Block<T>& block, const Tile<T>& first, int64_t count,
                                    int64_t height, int64_t columns) {
  if constexpr (Rows > 1) {
    if (height < Rows) return multiply_panel<T, Rows - 1>(block, first, count, height, columns);
  }
  if constexpr (Rows >= kTileRows - 1) {
    if (columns == kPanel<T> && block.b.row_stride == kPanel<T> && block.a_starts == nullptr) {
      return multiply_tiles<T, Rows, kPanelRegisters, Reading::kPacked>(block, first, count);
    }
  }
  if constexpr (kIsa == Isa::kAvx512 && Rows > 1 && std::is_floating_point_v<T>) {
    if (columns == kPanel<T> && block.b.row_stride != kPanel<T>) {
      return multiply_tiles<T, Rows, kPanelRegisters, Reading::kInPlace>(block, first, count);
    }
  }
  if (columns % kLanes<T> != 0) return multiply_edge<T, Rows>(block, first, count, columns);
  multiply_narrow<T, Rows>(block, first, count, columns);
}

template <class T>
SAMEBITS_INLINE Tile<T> tile_at(const Block<T>& block, int64_t row, int64_t column) {
  return {.row = row,
          .b = block.b.data + column / kPanel<T> * block.b.panel_stride,
          .c = block.c + row * block.c_stride + column,
          .c_stride = block.c_stride,
          .bias = block.bias != nullptr ? block.bias + column : nullptr,
          .ending = block.finish ? block.ending : nullptr,
          .column = block.first_column + column};
}

// With few tiles every other line is left out, since the hardware fetches lines in pairs.
template <class T>
SAMEBITS_INLINE Fetch fetch_for(const Block<T>& block, const T* panel, int64_t tiles) {
  if (block.source != nullptr) {
    return {reinterpret_cast<uintptr_t>(block.source), block.source_stride * sizeof(T),
            tiles < 8 ? 128U : 64U};
  }
  const uintptr_t pace = smaller(ceil_div(kPanel<T> * sizeof(T), tiles), 128);
  return {reinterpret_cast<uintptr_t>(panel) + block.depth * kPanel<T> * sizeof(T), pace,
          block.depth * pace};
}

// A block of very few rows takes several panels at once, since hiding an FMA's latency takes eight
// sums. Returns how many columns that has done.
template <class T, int Rows = 1>
int64_t multiply_wide(const Block<T>& block) {
  constexpr int kPanels = ceil_div(8, int64_t{Rows} * kPanelRegisters);
  int64_t column = 0;
  if constexpr (kPanels > 1) {
    if (block.rows > Rows) return multiply_wide<T, Rows + 1>(block);
    for (; column + kPanels * kPanel<T> <= block.columns; column += kPanels * kPanel<T>) {
      multiply_tiles<T, Rows, kPanels * kPanelRegisters>(block, tile_at(block, 0, column), 1);
    }
  }
  return column;
}

}  // namespace

template <class T>
void multiply(const Block<T>& block) {
  if (block.rows == 0) return;
  // Middling tiles run faster than full ones and a sliver.
  const int64_t tiles = ceil_div(block.rows, kTileRows);
  const int64_t height = block.rows / tiles;
  const int64_t taller = block.rows % tiles;
  for (int64_t column = multiply_wide(block); column < block.columns; column += kPanel<T>) {
    const int64_t columns = smaller(block.columns - column, kPanel<T>);
    const auto from = [&](int64_t index, int64_t row) {
      Tile<T> tile = tile_at(block, row, column);
      tile.fetch = fetch_for(block, tile.b, tiles);
      tile.fetch.first += index * tile.fetch.per_tile;
      return tile;
    };
    if (taller > 0) multiply_panel(block, from(0, 0), taller, height + 1, columns);
    multiply_panel(block, from(taller, taller * (height + 1)), tiles - taller, height, columns);
  }
}

template void multiply(const Block<float>&);
template void multiply(const Block<double>&);
#if defined(SAMEBITS_ISA_AVX512)
template void multiply(const Block<Pair>&);
#endif

}  // namespace samebits::cpu::SAMEBITS_ISA
