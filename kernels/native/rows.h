// The inner loops of elementwise functions, casts and copies.
#pragma once

#include <cstdint>

#include "mxlite/dtype.h"
#include "native/isa.h"

namespace mxlite::native {

struct RowInputs {
  const void* const* data;
  uint32_t size;
  // Bit `i` says that input `i` is one value for the whole row. Casts and add_n take no such input.
  uint32_t uniform;
};

// Computes `count` contiguous elements. `out` may be one of the inputs.
using RowLoop = void (*)(void* out, RowInputs inputs, int64_t count);

// Copies work in blocks of this size, so that a source's and a destination's share the L1 cache.
inline constexpr int64_t kCopyBlockBytes = 16384;

// Two axes of a copy, with strides in elements.
struct Plane {
  int64_t rows, columns;
  int64_t to_row, to_column;
  int64_t from_row, from_column;
};

// The source and the destination must not overlap.
using PlaneLoop = void (*)(void* to, const void* from, const Plane& plane);

// Each `find` gives null when there is no such loop.
struct FunctionLoops {
  RowLoop (*find)(const char* name, DType dtype);
};

struct CastLoops {
  RowLoop (*find)(DType to, DType from);
};

struct CopyLoops {
  RowLoop (*find_row)(int64_t item_size);
  PlaneLoop (*find_plane)(int64_t item_size);
};

MXLITE_DECLARE_SIMD_TABLE(FunctionLoops);
MXLITE_DECLARE_SIMD_TABLE(CastLoops);
MXLITE_DECLARE_SIMD_TABLE(CopyLoops);

}  // namespace mxlite::native
