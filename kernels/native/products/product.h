// Splits a batch of matrix products into blocks that fit the caches, and shares them among threads.
#pragma once

#include <optional>

#include "native/products/attached.h"
#include "native/products/dot_loops.h"
#include "native/products/microkernels.h"
#include "native/products/packing.h"

namespace mxlite::native {

template <class T>
T* Advanced(T* first_or_null, int64_t offset) {
  return first_or_null ? first_or_null + offset : nullptr;
}

// Those of a block that begins at `row`, and at element `origin` of the output.
inline Codes CodesAt(Codes codes, int64_t row, int64_t origin) {
  codes.grids += row * codes.grid_step;
  codes.residual = Advanced(codes.residual, origin);
  codes.out = Advanced(codes.out, origin);
  return codes;
}

// Offsets and strides count words.
struct ProductShape {
  Pieces rows;  // Where each row of the left operand starts.
  std::vector<Segment> segments;
  int64_t columns;
  int64_t out_stride;
  Pieces left_batch, right_batch, out_batch;  // Where each product's operands start.
  // The right operand, if it is to be packed a block at a time. Otherwise it is packed already.
  std::optional<Matrix> unpacked = {};
  // Whether other runs get it packed, so that this one must sum in the order that they do.
  bool may_be_packed = false;
  // In a layer the batch is its groups, each with the next channels, and subnormals count as 0.
  bool is_layer = false;
  // For all but float32, the right operand is packed already.
  const Microkernel* microkernel = &FindMicrokernel(Precision::kFloat32);
  // Whether a prologue may make the left rows, a band at a time. They must be one whole segment.
  bool may_make_bands = false;
};

class Product {
 public:
  Product(ProductShape shape, int threads);

  int threads() const { return threads_; }
  // Whether a run is worth releasing the GIL for.
  bool is_long() const;

  // If not, the left operand must exist as a whole.
  bool makes_bands() const { return shape_.may_make_bands && !by_columns_; }

  int64_t scratch_floats() const { return threads_ * block_floats_; }

  struct Arrays {
    const float *left, *right;
    float* out;
    const Epilogue* epilogue;  // Or null.
    const float* residual;     // Null, or laid out like `out`.
    float* scratch;
    const Attached::Bound* tail = nullptr;      // With one, `out` is contiguous.
    const Attached::Bound* prologue = nullptr;  // In place of `left`, if it `makes_bands`.
    const Codes* codes = nullptr;               // For int8. With its `out`, the one above is null.
  };
  void Run(const Arrays& arrays) const;
  // Computes `rows` of one packed product on this thread, without the tail. `arrays.out` is the
  // first.
  void RunRows(const Arrays& arrays, Range rows) const;

 private:
  // Some of the segments, short enough for a tile of the left operand to stay in the first cache.
  struct Chunk {
    std::vector<Segment> segments;
    int64_t start = 0, depth = 0;
  };
  struct Task {
    int64_t batch, row, row_count, column, column_count;
    int64_t right;  // The offset of its first column.
  };

  bool PrefersDots() const;
  void SplitDepth();
  void SplitOutput();
  Task TaskAt(int64_t index) const;
  int64_t Origin(const Task& task) const;
  void PointAtRows(const float* left, const Task& task, const float** rows) const;
  void MakeBand(const Arrays& arrays, const Task& task, Held& held, int thread,
                const float** rows) const;
  void Multiply(const Arrays& arrays, const Task& task, const float* const* rows, float* out,
                const float* next, int thread) const;
  const float* NextPanels(const float* right, const Task& task, int64_t index, int thread) const;
  // Each takes a block whose `panels` point to its first column, and completes it for the chunk.
  void MultiplyPacked(Block& block, const Chunk& chunk, const float* next) const;
  void MultiplyUnpacked(Block& block, const Chunk& chunk, float* scratch) const;
  void MultiplyByDots(Block& block, const Chunk& chunk) const;

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  const DotLoops& dots_ = ActiveTable<DotLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  Packer packer_;
  ProductShape shape_;
  int64_t batch_, rows_, depth_ = 0;
  int threads_;
  bool by_columns_, is_far_, by_dots_;
  std::vector<Chunk> chunks_;
  int64_t block_rows_, block_columns_, row_blocks_, column_blocks_, block_floats_;
};

}  // namespace mxlite::native
