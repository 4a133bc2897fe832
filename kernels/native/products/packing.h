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

  // The same for contiguous rows that lie in memory and in no cache. They are read a few at a time
  // from end to end, while later ones are fetched. That halves a product of 8 rows (Zen 3).
  void PackFar(float* to, const float* from, const Matrix& matrix) const {
    const int64_t whole = matrix.columns & -loops_.panel_columns, width = loops_.panel_columns;
    for (int64_t row = 0; row < matrix.rows; row += kStreams) {
      const int64_t count = std::min(kStreams, matrix.rows - row);
      const float* band = from + row * matrix.row_stride;
      const int64_t fetched = std::min(kStreams, matrix.rows - row - kRowsAhead);
      for (int64_t ahead = kRowsAhead; ahead < kRowsAhead + fetched; ++ahead) {
        for (int64_t at = 0; at < matrix.columns + kLineFloats - 1; at += kLineFloats)
          __builtin_prefetch(band + ahead * matrix.row_stride + at, 0, 2);
      }
      for (int64_t first = 0; first < whole; first += width) {
        copy_(to + first * matrix.rows + row * width, band + first,
              {count, width, width, 1, matrix.row_stride, 1});
      }
    }
    Pack(to + whole * matrix.rows, from + whole,
         {matrix.rows, matrix.columns - whole, matrix.row_stride, 1});
  }

 private:
  static constexpr int64_t kRowsAhead = 16, kLineFloats = 16;
  // Long columns are read a few at a time, which the processor can fetch ahead: from memory, 64 of
  // 1,024 floats then take 0.37 ns an element, not 0.75 (one thread, Zen 5).
  static constexpr int64_t kStreams = 8, kLeastDeepRows = 256;

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
};

}  // namespace mxlite::native
