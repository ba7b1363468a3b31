// Operands that a float32 job reads or writes in half precision, converting on the way.
#pragma once

#include <cstdint>

#include "samebits/core/dtype.h"
#include "samebits/numerics/elements.h"

namespace samebits {

// kPlain is the job's own dtype.
enum class Storage : uint8_t { kPlain, kFloat16, kBFloat16 };

constexpr Storage storage_of(DType dtype) {
  return dtype == DType::kFloat16    ? Storage::kFloat16
         : dtype == DType::kBFloat16 ? Storage::kBFloat16
                                     : Storage::kPlain;
}

constexpr DType stored_dtype(Storage storage, DType plain) {
  return storage == Storage::kFloat16    ? DType::kFloat16
         : storage == Storage::kBFloat16 ? DType::kBFloat16
                                         : plain;
}

// Calls function(Element{}) with the C++ type of a storage, in a job that computes in T.
template <class T, class Function>
SAMEBITS_INLINE decltype(auto) visit_storage(Storage storage, const Function& function) {
  if constexpr (numerics::kIsSingle<T>) {
    if (storage == Storage::kFloat16) return function(numerics::Float16{});
    if (storage == Storage::kBFloat16) return function(numerics::BFloat16{});
  }
  return function(T{});
}

template <class T>
SAMEBITS_INLINE T load_stored(const void* data, Storage storage, int64_t index) {
  return visit_storage<T>(storage, [&]<class Element>(Element) {
    return numerics::convert<T>(static_cast<const Element*>(data)[index]);
  });
}

template <class T>
SAMEBITS_INLINE void store_stored(T value, void* data, Storage storage, int64_t index) {
  visit_storage<T>(storage, [&]<class Element>(Element) {
    static_cast<Element*>(data)[index] = numerics::convert<Element>(value);
  });
}

}  // namespace samebits
