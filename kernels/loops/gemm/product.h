// Splits a batch of matrix products into blocks that fit the caches, and shares them among threads.
#pragma once

#include "loops/gemm/support.h"
#include "loops/gemm/tiles.h"

namespace mxlite::loops {

// Offsets and strides count words.
struct ProductShape {
  Pieces rows;  // Where each row of the left operand starts.
  std::vector<Segment> segments;
  int64_t columns;
  int64_t out_stride;
  // Where each product's operands start. The right one's counts packed matrices.
  Pieces left_batch, right_batch, out_batch;
  // A layer's batch is its groups, each with the next channels. Subnormals count as zero in it.
  bool is_layer;
  bool is_bfloat16;
};

class Product {
 public:
  Product(ProductShape shape, int threads);

  int threads() const { return threads_; }
  // Whether a run is worth releasing the GIL for.
  bool is_long() const;

  // `epilogue` and `residual` may be null. The residual is laid out like `out`.
  void Run(const float* left, const float* packed, float* out, const Epilogue* epilogue,
           const float* residual) const;

 private:
  // Some of the segments, short enough for a tile of the left operand to stay in the first cache.
  struct Chunk {
    std::vector<Segment> segments;
    int64_t start = 0, depth = 0;
  };
  struct Task {
    int64_t batch, row, row_count, column, column_count;
    int64_t packed;  // The offset of its first panel.
  };

  void SplitDepth();
  void SplitOutput();
  Task TaskAt(int64_t index) const;
  void PointAtRows(const float* left, const Task& task, const float** rows) const;

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  ProductShape shape_;
  int64_t batch_, rows_, depth_ = 0;
  int threads_;
  std::vector<Chunk> chunks_;
  int64_t block_rows_, block_columns_, row_blocks_, column_blocks_;
};

}  // namespace mxlite::loops
