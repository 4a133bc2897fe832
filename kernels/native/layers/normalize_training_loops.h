// The vectorised float32 loops that only training needs: BatchNorm's two passes, the gradients of
// softmax and LayerNorm, and Dropout.
#pragma once

#include <cstdint>

#include "native/layers/normalize_loops.h"

namespace mxlite::native {

// Arrays with a value for each column are padded to a multiple of this, and the loops may touch it.
inline constexpr int64_t kColumnPadding = 16;

// A contiguous matrix of data, with its gradient in a backward pass and null otherwise.
struct Patch {
  int64_t rows, width;
  bool is_one_channel;  // Then there is one row, and one value in each array for all its columns.
  const float *data, *grad;
};

// For each column, with d = data - pivot. Without a gradient, d stands in for it.
struct ColumnSums {
  double *offsets, *grads, *products;  // Of d, of grad, and of grad * d.
};

// For each column: (data - pivot) * slope + intercept, plus grad * gain.
struct ColumnMap {
  float *pivots, *slopes, *intercepts, *gains;
};

// Element `i` draws the hash of `first + i * step`. `count * step` is under 2^32.
struct Draws {
  uint64_t first;
  int64_t count, step;
  uint32_t threshold;  // The least draw that keeps its element.
  float scale;
};

struct NormalizeTrainingLoops {
  void (*add_sums)(const Patch& patch, const float* pivots, const ColumnSums& sums);
  void (*map_columns)(const Patch& patch, const ColumnMap& map, float* to);
  // `lines.from` is the gradient of `result`.
  void (*softmax_backward)(const Lines& lines, const float* result, float scale);
  void (*log_softmax_backward)(const Lines& lines, const float* result, float scale);
  // Adds the gradients of gamma and beta to `sums.products` and `sums.grads`.
  void (*layer_norm_backward)(const Patch& patch, const float* gamma, double eps, float* to,
                              const ColumnSums& sums);
  void (*dropout)(const Draws& draws, const float* from, float* to);
};

MXLITE_DECLARE_SIMD_TABLE(NormalizeTrainingLoops);

}  // namespace mxlite::native
