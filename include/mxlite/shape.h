// Shapes and strides.
#pragma once

#include <cstdint>
#include <string>

#include "mxlite/small_vector.h"

namespace mxlite {

using Dims = SmallVector<int64_t, 5>;

inline constexpr size_t kMaxRank = 32;

// For shapes that are known to be valid.
inline int64_t Product(const Dims& shape) {
  int64_t product = 1;
  for (int64_t extent : shape) product *= extent;
  return product;
}

// Throws for a negative extent, too many axes, or a size in bytes that overflows 64 bits.
void CheckShape(const Dims& shape, int64_t item_size);

// In elements, for C order.
Dims ContiguousStrides(const Dims& shape);

// The strides of axes of extent 1 do not count, and an empty array is contiguous.
bool IsContiguous(const Dims& shape, const Dims& strides);

// As Python prints a tuple.
std::string ToString(const Dims& shape);

}  // namespace mxlite
