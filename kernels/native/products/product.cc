// Blocking for the caches. The sizes suit 32 kB at the first level and 512 kB at the second.
#include "native/products/product.h"

#include "mxlite/parallel.h"

namespace mxlite::native {
namespace {

constexpr int64_t kMaxChunkDepth = 512, kMaxDotDepth = 1024;
// Half of the widest vector.
constexpr int64_t kMaxNarrowColumns = 8;
// Up to this many rows do not repay packing the right operand, and nor does one of so few words.
constexpr int64_t kFewRows = 4 * kTileRows, kSmallWords = 16 << 10;
// A larger right operand comes from memory, where reading down a panel of long rows is slow.
constexpr int64_t kFarWords = 3 << 20, kLongRow = 256;
// Its blocks are a page wide, so that each page is looked up once, and are packed in parts.
constexpr int64_t kPageWords = 1024, kFarColumns = 64;
// A block's panels and those being fetched for the next block take half of the cache.
constexpr int64_t kBlockWords = 32 << 10;
// A block that packs its own panels is taller, to spread that cost.
constexpr int64_t kMaxBlockRows = 40 * kTileRows, kMaxPackingRows = 100 * kTileRows;
// A band that a prologue makes shares the cache with the panels.
constexpr int64_t kBandWords = 32 << 10;
// Enough that the last task leaves the other threads idle only briefly.
constexpr int64_t kTasksPerThread = 8;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 400'000;
// A task that is this short holds up the other threads less than cutting its rows would cost.
constexpr int64_t kShortTask = 25 * kThreadGrain;

// The least multiple of `unit` that covers `extent` in as few blocks as `most` would.
int64_t EvenBlock(int64_t extent, int64_t most, int64_t unit) {
  return RoundUp(DivideUp(extent, DivideUp(extent, most)), unit);
}

// For a block whose right operand is not packed.
void SkipColumns(Block& block, int64_t count) {
  count = std::min(count, block.columns);
  block.columns -= count, block.panels += count, block.out += count, block.first_channel += count;
  if (block.residual) block.residual += count;
}

// Notes that this thread begins a product with `panels`, and returns those with which it began the
// product that came next last time, or null. A network's layers run in the same order on every
// pass, so one can fetch the first weights of the next. A wrong guess is only ever prefetched.
const float* GuessNextPanels(const float* panels) {
  struct Link {
    const float *panels, *next;
  };
  constexpr int kBits = 9;
  thread_local struct {
    Link links[1 << kBits];
    int last;
  } history;
  history.links[history.last].next = panels;
  history.last = reinterpret_cast<uintptr_t>(panels) * 0x9e3779b97f4a7c15 >> (64 - kBits);
  Link& link = history.links[history.last];
  if (link.panels != panels) link = {panels, nullptr};
  return link.next;
}

}  // namespace

Product::Product(ProductShape shape, int threads)
    : shape_(std::move(shape)), batch_(Count(shape_.out_batch)), rows_(Count(shape_.rows)) {
  for (const Segment& segment : shape_.segments) depth_ += segment.length;
  by_dots_ = PrefersDots();
  // With few rows or columns the time goes on loading the other operand, as if there were more.
  const int64_t width = RoundUp(shape_.columns, by_dots_ ? loops_.lanes / 2 : loops_.lanes);
  const int64_t work = batch_ * std::max<int64_t>(rows_, kTileRows) * depth_ * width;
  threads_ = ThreadsFor(work, kThreadGrain, threads);
  // Threads that share out rows find them in their own caches, where the last layer left them, but
  // each must read all of the weights. A factor of 2, not 1, gains 6% on 196 rows of 256 by 1024.
  by_columns_ = shape_.columns * depth_ > 2 * rows_ * (depth_ + shape_.columns);
  is_far_ = shape_.unpacked && shape_.unpacked->column_stride == 1 &&
            shape_.unpacked->row_stride >= kLongRow && depth_ * shape_.columns > kFarWords;
  SplitDepth();
  SplitOutput();
  const int64_t packed_columns = is_far_ ? kFarColumns : block_columns_;
  block_floats_ = shape_.unpacked && !by_dots_ ? RoundUp(chunks_[0].depth * packed_columns, 16) : 0;
  if (makes_bands()) block_floats_ = RoundUp(block_rows_ * depth_, 16);
}

bool Product::is_long() const {
  return batch_ * rows_ * depth_ * shape_.columns > 2 * kThreadGrain;
}

bool Product::PrefersDots() const {
  if (shape_.microkernel->precision != Precision::kFloat32) return false;
  if (shape_.columns <= loops_.lanes / 2) {
    // In multiply-adds of vectors for each row, with what it costs to store the sums.
    int64_t dot = 6;
    for (const Segment& segment : shape_.segments) dot += DivideUp(segment.length, loops_.lanes);
    return shape_.columns * dot <= depth_ + 12;
  }
  // Summing the lanes of each output must cost less than transposing its share of a column.
  return shape_.unpacked && shape_.unpacked->row_stride == 1 && !shape_.may_be_packed &&
         rows_ <= kFewRows && rows_ * 16 <= depth_;
}

void Product::SplitDepth() {
  // An output of codes has no room for partial sums.
  const bool is_whole = shape_.microkernel->precision == Precision::kInt8;
  const int64_t most =
      is_whole ? depth_ : EvenBlock(depth_, by_dots_ ? kMaxDotDepth : kMaxChunkDepth, 16);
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
  if (is_far_ && rows_ <= 2 * kFewRows) block_columns_ = EvenBlock(columns, kPageWords, panel);
  int64_t most_rows = shape_.unpacked || by_dots_ ? kMaxPackingRows : kMaxBlockRows;
  if (makes_bands()) most_rows = std::clamp<int64_t>(kBandWords / depth_, 4 * kTileRows, most_rows);
  block_rows_ = EvenBlock(rows_, most_rows, kTileRows);
  while (true) {
    row_blocks_ = DivideUp(rows_, block_rows_);
    column_blocks_ = DivideUp(columns, block_columns_);
    const int64_t tasks = batch_ * row_blocks_ * column_blocks_;
    const bool copies = shape_.unpacked || by_dots_;
    if (threads_ == 1 || tasks >= (copies ? kTasksPerThread / 2 : kTasksPerThread) * threads_)
      break;
    // Only the last band of rows fetches the next panels, so more bands leave less time for that.
    // They also copy the right operand more often.
    const bool is_short = block_rows_ * depth_ * block_columns_ <= kShortTask;
    const bool is_even =
        tasks % threads_ == 0 && (column_blocks_ == 1 || columns % block_columns_ == 0);
    if ((by_columns_ || copies) && is_short && is_even) break;
    // Cutting the longer side reads the smaller operand more often.
    const bool can_cut_rows = block_rows_ > 2 * kTileRows;
    const bool is_small = columns * depth_ <= kSmallWords && rows_ > kFewRows;
    const bool prefers_columns =
        shape_.unpacked ? !is_small : by_columns_ && (is_short || block_columns_ > 2 * panel);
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

int64_t Product::Origin(const Task& task) const {
  return OffsetOf(shape_.out_batch, task.batch) + task.row * shape_.out_stride + task.column;
}

void Product::PointAtRows(const float* left, const Task& task, const float** rows) const {
  left += OffsetOf(shape_.left_batch, task.batch);
  const auto [extent, stride] = shape_.rows.back();
  for (int64_t row = 0, at = task.row ? task.row % extent : 0; row < task.row_count; at = 0) {
    const float* pointer = left + OffsetOf(shape_.rows, task.row + row);
    for (; at < extent && row < task.row_count; ++at, pointer += stride) rows[row++] = pointer;
  }
}

void Product::MakeBand(const Arrays& arrays, const Task& task, Held& held, int thread,
                       const float** rows) const {
  float* band = arrays.scratch + thread * block_floats_;
  if (std::exchange(held.index, task.row) != task.row)
    arrays.prologue->OnRows(band, {task.row, task.row + task.row_count}, depth_, thread);
  for (int64_t row = 0; row < task.row_count; ++row) rows[row] = band + row * depth_;
}

// The packed panels that a thread is likely to need after a task.
const float* Product::NextPanels(const float* right, const Task& task, int64_t index,
                                 int thread) const {
  const int64_t count = batch_ * row_blocks_ * column_blocks_;
  const Range share = Range{0, count}.Part(thread, threads_);
  if (index + 1 == share.end) {
    const float* guess = GuessNextPanels(right + TaskAt(share.begin).right);
    return guess ? guess : right + task.right;
  }
  return right + (index + 1 < count ? TaskAt(index + 1).right : task.right);
}

void Product::MultiplyPacked(Block& block, const Chunk& chunk, const float* next) const {
  const int64_t done = chunk.start * loops_.panel_columns;
  block.panel_depth = depth_;
  block.first_panel_row = chunk.start;
  block.streams = true;
  block.prefetch_distance = &chunk == &chunks_.back() ? WordsBetween(block.panels, next) - done
                                                      : chunk.depth * loops_.panel_columns;
  shape_.microkernel->multiply(block);
}

void Product::MultiplyUnpacked(Block& block, const Chunk& chunk, float* scratch) const {
  const Matrix& right = *shape_.unpacked;
  block.panels += chunk.start * right.row_stride;
  block.panel_depth = chunk.depth;
  if (is_far_) {
    for (; block.columns > 0; SkipColumns(block, kFarColumns)) {
      Block part = block;
      part.panels = scratch, part.columns = std::min(block.columns, kFarColumns);
      packer_.PackFar(scratch, block.panels, {chunk.depth, part.columns, right.row_stride, 1});
      loops_.multiply(part);
    }
    return;
  }
  const bool is_small = chunk.depth * right.row_stride <= kSmallWords;
  if (right.column_stride == 1 && right.row_stride > 0 &&
      (block.row_count <= kFewRows || is_small)) {
    // Only a panel that ends within a vector needs a copy.
    Block whole = block;
    whole.right_stride = right.row_stride;
    if (packer_.Padded(block.columns) != block.columns) whole.columns &= -loops_.panel_columns;
    if (whole.columns) loops_.multiply(whole);
    SkipColumns(block, whole.columns);
    if (block.columns == 0) return;
  }
  packer_.Pack(scratch, block.panels,
               {chunk.depth, block.columns, right.row_stride, right.column_stride});
  block.panels = scratch;
  loops_.multiply(block);
}

void Product::MultiplyByDots(Block& block, const Chunk& chunk) const {
  const Matrix right = shape_.unpacked.value_or(Matrix{depth_, shape_.columns, loops_.lanes, 1});
  block.panels += chunk.start * right.row_stride;
  block.panel_depth = right.column_stride;
  alignas(64) float columns[kMaxNarrowColumns * kMaxDotDepth];
  if (right.row_stride != 1) {
    block.panel_depth = packer_.Padded(chunk.depth);
    copy_(
        columns, block.panels,
        {block.columns, chunk.depth, block.panel_depth, 1, right.column_stride, right.row_stride});
    block.panels = columns;
  }
  dots_.multiply(block);
}

void Product::Multiply(const Arrays& arrays, const Task& task, const float* const* rows, float* out,
                       const float* next, int thread) const {
  const SubnormalsAsZero mode(shape_.is_layer);
  const Codes codes = arrays.codes ? CodesAt(*arrays.codes, task.row, Origin(task)) : Codes{};
  for (const Chunk& chunk : chunks_) {
    const bool is_last = &chunk == &chunks_.back();
    Block block{
        .rows = rows,
        .row_count = task.row_count,
        .segments = chunk.segments.data(),
        .segments_end = chunk.segments.data() + chunk.segments.size(),
        .depth = chunk.depth,
        .panels = arrays.right + task.right,
        .panel_depth = 0,
        .columns = task.column_count,
        .out = out,
        .out_stride = shape_.out_stride,
        .accumulates = chunk.start != 0,
        .epilogue = is_last ? arrays.epilogue : nullptr,
        .first_channel = task.column + (shape_.is_layer ? task.batch * shape_.columns : 0),
        .residual = is_last ? Advanced(arrays.residual, Origin(task)) : nullptr,
        .residual_stride = shape_.out_stride,
        .codes = &codes,
    };
    if (by_dots_) {
      MultiplyByDots(block, chunk);
    } else if (shape_.unpacked) {
      MultiplyUnpacked(block, chunk, arrays.scratch + thread * block_floats_);
    } else {
      MultiplyPacked(block, chunk, next);
    }
  }
}

void Product::RunRows(const Arrays& arrays, Range rows) const {
  const int64_t bands = DivideUp(rows.size(), kMaxBlockRows);
  for (int64_t index = 0; index < bands; ++index) {
    const Range band = rows.Part(index, bands);
    const Task task{0, band.begin, band.size(), 0, shape_.columns, 0};
    const float* pointers[kMaxBlockRows];
    PointAtRows(arrays.left, task, pointers);
    float* out = arrays.out + (band.begin - rows.begin) * shape_.out_stride;
    Multiply(arrays, task, pointers, out, arrays.right, 0);
  }
}

void Product::Run(const Arrays& arrays) const {
  std::vector<Held> bands(arrays.prologue ? threads_ : 0);
  ParallelTasks(batch_ * row_blocks_ * column_blocks_, threads_, [&](int64_t index, int thread) {
    const Task task = TaskAt(index);
    const float* rows[kMaxPackingRows];
    if (arrays.prologue) {
      MakeBand(arrays, task, bands[thread], thread, rows);
    } else {
      PointAtRows(arrays.left, task, rows);
    }
    const float* next = nullptr;
    if (!shape_.unpacked && !by_dots_) next = NextPanels(arrays.right, task, index, thread);
    Multiply(arrays, task, rows, Advanced(arrays.out, Origin(task)), next, thread);
    if (!arrays.tail) return;
    const int64_t row = task.row + (shape_.is_layer ? 0 : task.batch * rows_);
    const int64_t column = task.column + (shape_.is_layer ? task.batch * shape_.columns : 0);
    arrays.tail->OnBlock(arrays.out, {row, row + task.row_count},
                         {column, column + task.column_count}, thread);
  });
}

}  // namespace mxlite::native
