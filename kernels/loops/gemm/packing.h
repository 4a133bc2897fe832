// Copies the right operand of a product into panels.
#pragma once

#include "loops/gemm/support.h"
#include "loops/gemm/tiles.h"
#include "loops/rows.h"

namespace mxlite::loops {

// A matrix of float32, with strides in elements.
struct Matrix {
  int64_t rows, columns;
  int64_t row_stride, column_stride;
};

class Packer {
 public:
  explicit Packer(const Matrix& matrix) : matrix_(matrix) {}

  const Matrix& matrix() const { return matrix_; }
  int64_t panel_count() const { return DivideUp(matrix_.columns, loops_.panel_columns); }
  int64_t FirstColumn(int64_t panel) const { return panel * loops_.panel_columns; }
  // Padding included.
  int64_t Width(int64_t panel) const;
  int64_t padded_columns() const { return RoundUp(matrix_.columns, loops_.lanes); }
  int64_t size() const { return matrix_.rows * padded_columns(); }

  // Writes `rows * Width(panel)` floats.
  void PackPanel(float* to, const float* matrix, int64_t panel) const;
  void PackAll(float* to, const float* matrix) const;

 private:
  Matrix matrix_;
  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
};

}  // namespace mxlite::loops
