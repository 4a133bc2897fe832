// Finds and decodes parts of a small matrix.
#pragma once

#include "native/rows.h"
#include "native/small/kernels.h"

namespace mxlite::native {

class SmallReader {
 public:
  explicit SmallReader(const SmallMatrix& matrix)
      : matrix_(matrix),
        loops_(ActiveTable<SmallLoops>().formats[static_cast<int>(matrix.format)]) {}

  // Those of the matrix that is meant.
  int64_t rows() const { return matrix_.is_transposed ? matrix_.length : matrix_.lines; }
  int64_t columns() const { return matrix_.is_transposed ? matrix_.lines : matrix_.length; }
  bool is_transposed() const { return matrix_.is_transposed; }
  int64_t bytes() const { return matrix_.lines * matrix_.line_bytes; }
  const FormatLoops& loops() const { return loops_; }

  // The range that lies along the lines must begin with a block.
  SmallLines Part(const void* data, Range rows, Range columns) const {
    const Range lines = is_transposed() ? columns : rows, along = is_transposed() ? rows : columns;
    return {static_cast<const std::byte*>(data) + lines.begin * matrix_.line_bytes +
                along.begin / kSmallBlock * loops_.block_bytes,
            matrix_.line_bytes, lines.size(), along.size(), halves_};
  }

  void Decode(float* to, int64_t to_stride, const void* data, Range rows, Range columns) const {
    if (!is_transposed()) return loops_.decode(to, to_stride, Part(data, rows, columns));
    alignas(64) float lines[kLines * kStride];
    for (int64_t column = 0; column < columns.size(); column += kLines) {
      for (int64_t row = 0; row < rows.size(); row += kLength) {
        const SmallLines part =
            Part(data, {rows.begin + row, std::min(rows.begin + row + kLength, rows.end)},
                 {columns.begin + column, std::min(columns.begin + column + kLines, columns.end)});
        loops_.decode(lines, kStride, part);
        copy_(to + row * to_stride + column, lines,
              {part.length, part.count, to_stride, 1, 1, kStride});
      }
    }
  }

 private:
  // What is transposed at a time, which stays in the first-level cache.
  static constexpr int64_t kLines = 16, kLength = 256, kStride = kLength + 16;

  static const float* Halves();

  const float* halves_ = Halves();
  SmallMatrix matrix_;
  const FormatLoops& loops_;
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
};

}  // namespace mxlite::native
