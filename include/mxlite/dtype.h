// Element types: those of the Array API standard, and float16.
#pragma once

#include <cstdint>

namespace mxlite {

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
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
};

struct DTypeInfo {
  const char* name;  // NumPy's
  int64_t size;
};

// In the order of DType.
inline constexpr DTypeInfo kDTypes[] = {
    {"bool", 1},    {"int8", 1},    {"int16", 2},     {"int32", 4},       {"int64", 8},
    {"uint8", 1},   {"uint16", 2},  {"uint32", 4},    {"uint64", 8},      {"float16", 2},
    {"float32", 4}, {"float64", 8}, {"complex64", 8}, {"complex128", 16},
};

constexpr int64_t SizeOf(DType dtype) { return kDTypes[static_cast<int>(dtype)].size; }
constexpr const char* NameOf(DType dtype) { return kDTypes[static_cast<int>(dtype)].name; }

}  // namespace mxlite
