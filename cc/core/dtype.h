// Element types.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "samebits/core/export.h"

namespace samebits {

enum class DType : uint8_t {
  kBool,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64,
  kFloat16,
  kBFloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

enum class DTypeKind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

struct DTypeInfo {
  std::string_view name;  // As torch and NumPy spell it.
  DTypeKind kind;
  int size;  // In bytes.
};

// In the order of DType.
inline constexpr std::array<DTypeInfo, 15> kDTypes = {{
    {"bool", DTypeKind::kBool, 1},
    {"int8", DTypeKind::kSigned, 1},
    {"int16", DTypeKind::kSigned, 2},
    {"int32", DTypeKind::kSigned, 4},
    {"int64", DTypeKind::kSigned, 8},
    {"uint8", DTypeKind::kUnsigned, 1},
    {"uint16", DTypeKind::kUnsigned, 2},
    {"uint32", DTypeKind::kUnsigned, 4},
    {"uint64", DTypeKind::kUnsigned, 8},
    {"float16", DTypeKind::kFloat, 2},
    {"bfloat16", DTypeKind::kFloat, 2},
    {"float32", DTypeKind::kFloat, 4},
    {"float64", DTypeKind::kFloat, 8},
    {"complex64", DTypeKind::kComplex, 8},
    {"complex128", DTypeKind::kComplex, 16},
}};

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int64_t size_of(DType dtype) { return info(dtype).size; }

// The DType of a C++ arithmetic type.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  constexpr DTypeKind kind = std::is_same_v<std::remove_cv_t<T>, bool> ? DTypeKind::kBool
                             : std::is_floating_point_v<T>             ? DTypeKind::kFloat
                             : std::is_signed_v<T>                     ? DTypeKind::kSigned
                                                                       : DTypeKind::kUnsigned;
  size_t index = 0;
  while (kDTypes[index].kind != kind || kDTypes[index].size != sizeof(T)) ++index;
  return static_cast<DType>(index);
}

// The dtype that is spelled `name`. Throws if there is none.
SAMEBITS_API DType parse_dtype(std::string_view name);

SAMEBITS_API std::ostream& operator<<(std::ostream& stream, DType dtype);

}  // namespace samebits
