// Blocking for the caches. The sizes suit 32 kB at the first level and 512 kB at the second.
#include "native/products/product.h"

#include "mxlite/parallel.h"

namespace mxlite::native {
namespace {

constexpr int64_t kMaxChunkDepth = 512;
// A block's panels and those being fetched for the next block take half of the cache.
constexpr int64_t kBlockWords = 32 << 10;
// A block that packs its own panels is taller, to spread that cost.
constexpr int64_t kMaxBlockRows = 40 * kTileRows, kMaxPackingRows = 100 * kTileRows;
// Enough that the last task leaves the other threads idle only briefly.
constexpr int64_t kTasksPerThread = 8;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 400'000;

// The least multiple of `unit` that covers `extent` in as few blocks as `most` would.
int64_t EvenBlock(int64_t extent, int64_t most, int64_t unit) {
  return RoundUp(DivideUp(extent, DivideUp(extent, most)), unit);
}

}  // namespace

Product::Product(ProductShape shape, int threads)
    : shape_(std::move(shape)), batch_(Count(shape_.out_batch)), rows_(Count(shape_.rows)) {
  for (const Segment& segment : shape_.segments) depth_ += segment.length;
  // With few rows the time goes on loading the panels, as if there were more.
  const int64_t work =
      batch_ * std::max<int64_t>(rows_, kTileRows) * depth_ * RoundUp(shape_.columns, loops_.lanes);
  threads_ = ThreadsFor(work, kThreadGrain, threads);
  // Threads that share out rows find them in their own caches, where the last layer left them, but
  // each must read all of the weights. A factor of 2, not 1, gains 6% on 196 rows of 256 by 1024.
  by_columns_ = shape_.columns * depth_ > 2 * rows_ * (depth_ + shape_.columns);
  SplitDepth();
  SplitOutput();
  block_floats_ = shape_.unpacked ? RoundUp(chunks_[0].depth * block_columns_, 16) : 0;
}

bool Product::is_long() const {
  return batch_ * rows_ * depth_ * shape_.columns > 2 * kThreadGrain;
}

void Product::SplitDepth() {
  const int64_t most = EvenBlock(depth_, kMaxChunkDepth, 16);
  int64_t done = 0;
  for (Segment rest : shape_.segments) {
    while (rest.length > 0) {
      if (done % most == 0) chunks_.push_back({{}, done, 0});
      const int64_t length = std::min(rest.length, most - done % most);
      chunks_.back().segments.push_back({rest.offset, length});
      chunks_.back().depth += length;
      rest = {rest.offset + length, rest.length - length};
      done += length;
    }
  }
}

void Product::SplitOutput() {
  const int64_t panel = loops_.panel_columns, columns = shape_.columns;
  const int64_t fitting = std::max(panel, kBlockWords / chunks_[0].depth / panel * panel);
  // Panels that never change need no room for their successors.
  const bool stays = columns * depth_ <= 2 * kBlockWords;
  block_columns_ = EvenBlock(columns, stays ? columns : fitting, panel);
  block_rows_ = EvenBlock(rows_, shape_.unpacked ? kMaxPackingRows : kMaxBlockRows, kTileRows);
  while (true) {
    row_blocks_ = DivideUp(rows_, block_rows_);
    column_blocks_ = DivideUp(columns, block_columns_);
    const int64_t wanted = (shape_.unpacked ? kTasksPerThread / 2 : kTasksPerThread) * threads_;
    if (threads_ == 1 || batch_ * row_blocks_ * column_blocks_ >= wanted) break;
    // Cutting the longer side reads the smaller operand more often.
    const bool can_cut_rows = block_rows_ > 2 * kTileRows;
    const bool prefers_columns = shape_.unpacked || (by_columns_ && block_columns_ > 2 * panel);
    if (block_columns_ > panel && (prefers_columns || !can_cut_rows)) {
      block_columns_ = EvenBlock(columns, RoundUp(block_columns_ / 2, panel), panel);
    } else if (can_cut_rows) {
      block_rows_ = EvenBlock(rows_, RoundUp(block_rows_ / 2, kTileRows), kTileRows);
    } else {
      break;
    }
  }
  // Equal blocks, and as many for each thread.
  if (row_blocks_ > threads_ && batch_ * column_blocks_ % threads_ != 0)
    row_blocks_ = RoundUp(row_blocks_, threads_);
}

// Consecutive tasks, which one thread runs, share their part of the larger operand.
Product::Task Product::TaskAt(int64_t index) const {
  const int64_t blocks = row_blocks_ * column_blocks_;
  if (batch_ * blocks == 1) return {0, 0, rows_, 0, shape_.columns, 0};
  const int64_t batch = index / blocks, block = index % blocks;
  const int64_t band = by_columns_ ? block % row_blocks_ : block / column_blocks_;
  const int64_t column =
      (by_columns_ ? block / row_blocks_ : block % column_blocks_) * block_columns_;
  const int64_t row = rows_ * band / row_blocks_;
  const int64_t column_stride = shape_.unpacked ? shape_.unpacked->column_stride : depth_;
  return {batch,
          row,
          rows_ * (band + 1) / row_blocks_ - row,
          column,
          std::min(block_columns_, shape_.columns - column),
          OffsetOf(shape_.right_batch, batch) + column * column_stride};
}

void Product::PointAtRows(const float* left, const Task& task, const float** rows) const {
  left += OffsetOf(shape_.left_batch, task.batch);
  const auto [extent, stride] = shape_.rows.back();
  for (int64_t row = 0, at = task.row ? task.row % extent : 0; row < task.row_count; at = 0) {
    const float* pointer = left + OffsetOf(shape_.rows, task.row + row);
    for (; at < extent && row < task.row_count; ++at, pointer += stride) rows[row++] = pointer;
  }
}

void Product::Run(const Arrays& arrays) const {
  const int64_t task_count = batch_ * row_blocks_ * column_blocks_;
  ParallelTasks(task_count, threads_, [&](int64_t index, int thread) {
    const bool is_packed = !shape_.unpacked;
    const SubnormalsAsZero mode(shape_.is_layer);
    const Task task = TaskAt(index);
    const float* rows[kMaxPackingRows];
    PointAtRows(arrays.left, task, rows);
    const int64_t origin =
        OffsetOf(shape_.out_batch, task.batch) + task.row * shape_.out_stride + task.column;
    for (const Chunk& chunk : chunks_) {
      const bool is_last = &chunk == &chunks_.back();
      Block block{
          .rows = rows,
          .row_count = task.row_count,
          .segments = chunk.segments.data(),
          .segments_end = chunk.segments.data() + chunk.segments.size(),
          .depth = chunk.depth,
          .panels = arrays.right + task.right,
          .panel_depth = is_packed ? depth_ : chunk.depth,
          .columns = task.column_count,
          .out = arrays.out + origin,
          .out_stride = shape_.out_stride,
          .accumulates = chunk.start != 0,
          .epilogue = is_last ? arrays.epilogue : nullptr,
          .first_channel = task.column + (shape_.is_layer ? task.batch * shape_.columns : 0),
          .residual = is_last && arrays.residual ? arrays.residual + origin : nullptr,
          .residual_stride = shape_.out_stride,
      };
      if (is_packed) {
        block.first_panel_row = chunk.start;
        const int64_t next =
            is_last && index + 1 < task_count ? TaskAt(index + 1).right : task.right;
        const int64_t next_row = is_last ? 0 : chunk.start + chunk.depth;
        block.prefetch_distance =
            next - task.right + (next_row - chunk.start) * loops_.panel_columns;
      } else {
        const Matrix& right = *shape_.unpacked;
        float* panels = arrays.scratch + thread * block_floats_;
        packer_.Pack(panels, block.panels + chunk.start * right.row_stride,
                     {chunk.depth, task.column_count, right.row_stride, right.column_stride});
        block.panels = panels;
      }
      (shape_.is_bfloat16 ? loops_.multiply_bfloat16 : loops_.multiply)(block);
    }
  });
}

}  // namespace mxlite::native
