// The vectorised loops behind reductions.
#pragma once

#include <cstdint>

#include "mxlite/dtype.h"
#include "native/isa.h"

namespace mxlite::native {

// How values are combined. Floating-point sums are pairwise, and products run in order.
enum class Fold {
  kSum,
  kNanSum,
  kSumOfMagnitudes,
  kSumOfSquares,  // Its results are float64, where no square of a float32 overflows.
  kProduct,
  kNanProduct,
  kMax,
  kMin,
  kNanMax,     // Max Pooling's: it skips NaN, and is at least the lowest finite value.
  kShrunkSum,  // Of the values times kShrinking, for when a plain sum overflows on its way.
  kShrunkNanSum,
};

// No array is long enough for a sum to overflow after this.
constexpr float kShrinking = 0x1p-64f;

// `count` adjacent matrices of `length` elements, in rows of `width`. Each yields `width` results,
// of which a loop computes the first `columns`.
struct Matrices {
  int64_t count, length, width, columns;
};

// The last row may be incomplete if all columns are wanted, unless the fold is a product.
using FoldLoop = void (*)(const Matrices& matrices, const void* from, void* to);

// Indices have the dtype of the data. The first of equal values wins, and NaN beats any number.
struct SearchLoops {
  // Numbers the rows from `first_row`. Also stores the winning values, unless `winners` is null.
  void (*search)(const Matrices& matrices, int64_t first_row, const void* from, void* indices,
                 void* winners);
  // Keeps, of each column of `indices`, the entry that is beside the best of `winners`.
  void (*merge)(const Matrices& matrices, const void* indices, const void* winners, void* to);
};

// For float32, float64, int32 and int64. A loop is null if there is none for the pair.
struct ReduceLoops {
  FoldLoop (*fold)(Fold fold, DType dtype);
  SearchLoops (*search)(Fold fold, DType dtype);
};

MXLITE_DECLARE_SIMD_TABLE(ReduceLoops);

}  // namespace mxlite::native
