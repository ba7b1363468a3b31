// Half precision for kernels that compute on contiguous float32 or float64.
#pragma once

#include <cstdint>

#include "samebits/kernels/rows.h"
#include "samebits/ops/internal/call.h"

namespace samebits {

// Cuts the rows of a call in half precision into pieces whose float32 copies stay in the cache. Any
// other call is one piece, whose tensors are used where they lie.
//
//   for (Pieces piece(call, shape); piece.next();) {
//     kernel(piece.read<float>(x), piece.write<float>(y), piece.shape());
//   }
class Pieces {
 public:
  // The shape is not empty.
  Pieces(Call& call, const RowShape& shape);

  // Rounds what the last piece wrote, and moves on. False after the last.
  bool next();

  const RowShape& shape() const { return piece_; }

  // Where the piece starts along the outer dim, which is cut at multiples of a power of two. For
  // rows that run by lane, that lies between the number of lanes and the size of a sum's block.
  int64_t first() const { return first_; }

  // This piece of a contiguous tensor of the whole shape, or null for none. It is of the storage
  // type or, if the rows lie along the last dim, of the arithmetic's. Each piece must ask for the
  // same tensors in the same order.
  template <class T>
  const T* read(const OptionalView& view) {
    return view ? static_cast<const T*>(stage(*view, /*is_written=*/false)) : nullptr;
  }
  template <class T>
  T* write(const OptionalView& view) {
    return view ? static_cast<T*>(stage(*view, /*is_written=*/true)) : nullptr;
  }

  // The same for a tensor with one element of the arithmetic's dtype for each row.
  template <class T>
  T* by_row(const OptionalView& view) const {
    return view && view->data != nullptr ? view->data_as<T>() + first_ : nullptr;
  }

 private:
  static constexpr int kMostTensors = 4;

  struct Staged {
    void* buffer = nullptr;
    void* written = nullptr;  // The whole tensor that the buffer is a piece of, if it is a result.
  };

  void* stage(const TensorView& view, bool is_written);
  TensorView part_of(void* whole) const;
  TensorView view_of(void* buffer) const;

  Call& call_;
  RowShape whole_;
  RowShape most_;  // Of a piece.
  RowShape piece_;
  int64_t first_ = 0;
  int64_t column_ = 0;
  int count_ = 0;
  Staged staged_[kMostTensors];
};

}  // namespace samebits
