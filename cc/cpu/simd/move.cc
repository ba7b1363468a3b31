#include "samebits/cpu/simd/move.h"

#include <cstring>

#include "samebits/cpu/simd/prefetch.h"
#include "samebits/cpu/simd/transpose.h"
#include "samebits/kernels/move.h"
#include "samebits/kernels/range.h"

namespace samebits::cpu::SAMEBITS_ISA {

#if defined(SAMEBITS_ISA_SCALAR)

int64_t shuffle(const Shuffle& /*how*/, const char* /*from*/, char* /*to*/, int64_t /*count*/) {
  return 0;
}

void copy_row(const char* from, char* to, int64_t bytes, const char* /*next*/) {
  std::memcpy(to, from, bytes);
}

void move_rows(const Shuffle& /*how*/, const ByteRows& rows) {
  for (int64_t i = 0; i < rows.count; ++i) {
    std::memcpy(rows.to + i * rows.to_stride, rows.from + i * rows.from_stride, rows.bytes);
  }
}

#else

namespace {

// Moves `step` bytes at a time for as long as a whole register lies within the row, and returns
// the bytes done. What a store writes past `step` is written again by whatever comes next.
template <int Bytes, bool Backward>
SAMEBITS_INLINE int64_t shuffle_bytes(const Shuffle& how, const char* from, char* to, int64_t done,
                                      int64_t total, int64_t step) {
  const hn::FixedTag<uint8_t, Bytes> tag;
  const auto pattern = hn::LoadDup128(tag, how.pattern);
  const auto* const first =
      reinterpret_cast<const uint8_t*>(from) + (Backward ? how.group - Bytes : 0);
#pragma GCC unroll 4
  for (; done + Bytes <= total; done += step) {
    auto bytes = hn::TableLookupBytes(hn::LoadU(tag, first + (Backward ? -done : done)), pattern);
    if constexpr (Backward) bytes = hn::ReverseBlocks(tag, bytes);
    hn::StoreU(bytes, tag, reinterpret_cast<uint8_t*>(to) + done);
  }
  return done;
}

template <bool Backward>
int64_t shuffle_groups(const Shuffle& how, const char* from, char* to, int64_t count) {
  constexpr int kWhole = kLanes<uint8_t>;
  const int64_t total = count * how.group;
  const int64_t step = Shuffle::kBytes / how.group * how.group;
  int64_t done = 0;
  if (step == Shuffle::kBytes) {
    done = shuffle_bytes<kWhole, Backward>(how, from, to, done, total, kWhole);
  }
  return shuffle_bytes<Shuffle::kBytes, Backward>(how, from, to, done, total, step) / how.group;
}

using ByteTag = hn::FixedTag<uint8_t, kLanes<uint8_t>>;

// Writes change(register) for each register of a row. If Backward, the row ends at `from`.
// Meanwhile it fetches the row that lies `ahead`, which the processor cannot foresee.
template <bool Backward, class Change>
SAMEBITS_INLINE void move_row(const char* from, char* to, int64_t bytes, int64_t ahead,
                              const Change& change) {
  constexpr int64_t kWriteAhead = 2048;
  constexpr int64_t kWhole = kLanes<uint8_t>;
  const auto* const source = reinterpret_cast<const uint8_t*>(from);
  const auto move_line = [&](int64_t start) {
    prefetch(from, ahead + (Backward ? start - bytes : start));
    prefetch(to, start + kWriteAhead);
    for (int64_t i = 0; i < kCacheLine; i += kWhole) {
      const auto loaded =
          hn::LoadU(ByteTag(), source + (Backward ? -start - i - kWhole : start + i));
      hn::StoreU(change(loaded), ByteTag(), reinterpret_cast<uint8_t*>(to) + start + i);
    }
  };
  for (int64_t start = 0; start + kCacheLine < bytes; start += kCacheLine) move_line(start);
  move_line(bytes - kCacheLine);  // It may overlap the one before.
}

template <bool Backward, class Change>
[[gnu::flatten]] void move_each_row(ByteRows rows, const Change& change) {
  for (int64_t i = 0; i < rows.count; ++i) {
    move_row<Backward>(rows.from + i * rows.from_stride, rows.to + i * rows.to_stride, rows.bytes,
                       rows.from_stride, change);
  }
}

}  // namespace

void copy_row(const char* from, char* to, int64_t bytes, const char* next) {
  if (bytes >= kCacheLine)
    return move_row<false>(from, to, bytes, next - from, [](auto x) { return x; });
  std::memcpy(to, from, bytes);
}

void move_rows(const Shuffle& how, const ByteRows& rows) {
  if (how.group == 0) return move_each_row<false>(rows, [](auto x) { return x; });
  const auto pattern = hn::LoadDup128(ByteTag(), how.pattern);
  const auto permute = [pattern](auto x) { return hn::TableLookupBytes(x, pattern); };
  if (!how.backward) return move_each_row<false>(rows, permute);
  ByteRows from_ends = rows;
  from_ends.from += how.group;
  move_each_row<true>(from_ends,
                      [permute](auto x) { return hn::ReverseBlocks(ByteTag(), permute(x)); });
}

int64_t shuffle(const Shuffle& how, const char* from, char* to, int64_t count) {
  return (how.backward ? shuffle_groups<true> : shuffle_groups<false>)(how, from, to, count);
}

#endif

namespace {

template <class T>
inline constexpr int64_t kTile = sizeof(T) <= 4 ? 64 : 32;

template <class T>
void transpose_tile(const T* tile, T* to, int64_t to_stride, int64_t rows, int64_t columns) {
  int64_t j = 0;
  if constexpr (kIsa != Isa::kScalar && (sizeof(T) == 4 || sizeof(T) == 8)) {
    using Float = std::conditional_t<sizeof(T) == 4, float, double>;
    constexpr int kRows = kLanes<Float>;
    constexpr int kColumns = kTransposed<Float>;
    for (; rows >= kRows && j + kColumns <= columns; j += kColumns) {
      for (int64_t next = 0; next < rows; next += kRows) {
        const int64_t i = smaller(next, rows - kRows);  // The last rows overlap those before.
        const auto turned =
            load_transposed(reinterpret_cast<const Float*>(tile + i * kTile<T> + j), kTile<T>);
        SAMEBITS_UNROLL for (int k = 0; k < kColumns; ++k) {
          T* const place = to + (j + k) * to_stride + i;
          Register<Float>::store(turned.raw[k], reinterpret_cast<Float*>(place));
        }
      }
    }
  }
  for (; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(to + j * to_stride + i, tile + i * kTile<T> + j, sizeof(T));
    }
  }
}

}  // namespace

// A tile's rows are first copied side by side. Read in place, rows that lie a power of two apart
// would evict each other from the cache before their columns are done.
template <class T>
void transpose(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
               int64_t columns) {
  constexpr int64_t kSide = kTile<T>;
  alignas(kAlignment) T tile[kSide * kSide];
  for (int64_t j = 0; j < columns; j += kSide) {
    const int64_t width = smaller(kSide, columns - j);
    for (int64_t i = 0; i < rows; i += kSide) {
      const int64_t height = smaller(kSide, rows - i);
      for (int64_t row = 0; row < height; ++row) {
        const T* const source = from + (i + row) * from_stride + j;
        width == kSide ? std::memcpy(tile + row * kSide, source, kSide * sizeof(T))
                       : std::memcpy(tile + row * kSide, source, width * sizeof(T));
      }
      transpose_tile(tile, to + j * to_stride + i, to_stride, height, width);
    }
  }
}

template void transpose(const uint8_t*, int64_t, uint8_t*, int64_t, int64_t, int64_t);
template void transpose(const uint16_t*, int64_t, uint16_t*, int64_t, int64_t, int64_t);
template void transpose(const uint32_t*, int64_t, uint32_t*, int64_t, int64_t, int64_t);
template void transpose(const uint64_t*, int64_t, uint64_t*, int64_t, int64_t, int64_t);
template void transpose(const Word128*, int64_t, Word128*, int64_t, int64_t, int64_t);

}  // namespace samebits::cpu::SAMEBITS_ISA
