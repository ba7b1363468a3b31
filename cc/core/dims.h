// Shapes and strides.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>

#include "samebits/core/error.h"
#include "samebits/core/export.h"

namespace samebits {

inline constexpr int kMaxRank = 16;

// Up to kMaxRank integers, held inline. A negative position counts from the end.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + size_; }
  int64_t operator[](int position) const { return values_[index(position)]; }
  int64_t& operator[](int position) { return values_[index(position)]; }

  void push_back(int64_t value) {
    SAMEBITS_CHECK(size_ < kMaxRank, "a tensor can have at most ", kMaxRank, " dims");
    values_[size_++] = value;
  }

  // All but the last `count` values.
  Dims drop_back(int count) const { return Dims(std::span(begin(), end() - count)); }

  Dims without(int position) const {
    Dims rest;
    for (int i = 0; i < size_; ++i) {
      if (i != index(position)) rest.push_back(values_[i]);
    }
    return rest;
  }

  friend bool operator==(const Dims& a, const Dims& b) { return std::ranges::equal(a, b); }

 private:
  int index(int position) const { return position < 0 ? position + size_ : position; }

  std::array<int64_t, kMaxRank> values_{};
  int size_ = 0;
};

// The number of elements of a shape. Throws if a size is negative or the product overflows.
SAMEBITS_API int64_t numel(const Dims& shape);

// The strides of a row-major tensor.
SAMEBITS_API Dims contiguous_strides(const Dims& shape);

// Prints as Python does: (), (3,), (2, 3).
SAMEBITS_API std::ostream& operator<<(std::ostream& stream, const Dims& dims);

}  // namespace samebits
