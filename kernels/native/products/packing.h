// Copies the right operand of a product into panels.
#pragma once

#include <algorithm>

#include "native/products/support.h"
#include "native/products/tiles.h"
#include "native/rows.h"

namespace mxlite::native {

// A matrix of float32, with strides in elements.
struct Matrix {
  int64_t rows, columns;
  int64_t row_stride, column_stride;
};

// Packs with the copy loops, which know how to transpose.
class Packer {
 public:
  // A multiple of the lanes, which are a power of two.
  int64_t Padded(int64_t columns) const { return (columns + loops_.lanes - 1) & -loops_.lanes; }
  int64_t Size(const Matrix& matrix) const { return matrix.rows * Padded(matrix.columns); }

  // Writes `Size(matrix)` floats.
  void Pack(float* to, const float* from, const Matrix& matrix) const {
    for (int64_t first = 0; first < matrix.columns; first += loops_.panel_columns) {
      const int64_t columns = std::min(loops_.panel_columns, matrix.columns - first);
      const int64_t width = Padded(columns);
      float* panel = to + first * matrix.rows;
      if (columns < width) std::fill_n(panel, matrix.rows * width, 0.0f);
      const bool is_deep = matrix.column_stride != 1 && matrix.rows >= kLeastDeepRows;
      for (int64_t done = 0, count; done < columns; done += count) {
        count = is_deep && columns - done >= 2 * kStreams ? kStreams : columns - done;
        copy_(panel + done, from + (first + done) * matrix.column_stride,
              {matrix.rows, count, width, 1, matrix.row_stride, matrix.column_stride});
      }
    }
  }

 private:
  // Long columns are read a few at a time, which the processor can fetch ahead: from memory, 64 of
  // 1,024 floats then take 0.37 ns an element, not 0.75 (one thread, Zen 5).
  static constexpr int64_t kStreams = 8, kLeastDeepRows = 256;

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
};

}  // namespace mxlite::native
