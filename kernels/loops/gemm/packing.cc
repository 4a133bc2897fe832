// Packs panels with the copy loops, which know how to transpose.
#include "loops/gemm/packing.h"

#include <algorithm>

namespace mxlite::loops {

int64_t Packer::Width(int64_t panel) const {
  return std::min(loops_.panel_columns, padded_columns() - FirstColumn(panel));
}

void Packer::PackPanel(float* to, const float* matrix, int64_t panel) const {
  const int64_t first = FirstColumn(panel), width = Width(panel);
  const int64_t columns = std::min(width, matrix_.columns - first);
  if (columns < width) std::fill_n(to, matrix_.rows * width, 0.0f);
  copy_(to, matrix + first * matrix_.column_stride,
        {matrix_.rows, columns, width, 1, matrix_.row_stride, matrix_.column_stride});
}

void Packer::PackAll(float* to, const float* matrix) const {
  for (int64_t panel = 0; FirstColumn(panel) < matrix_.columns; ++panel) {
    PackPanel(to + FirstColumn(panel) * matrix_.rows, matrix, panel);
  }
}

}  // namespace mxlite::loops
