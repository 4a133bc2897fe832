// A task transforms some tiles once, and then meets its filters a block at a time.
#include "native/products/integer_winograd.h"

#include "mxlite/parallel.h"

namespace mxlite::native {
namespace {

constexpr int kPoints = 16;
constexpr int64_t kBlockTiles = 5 * kTileRows, kBlockFilters = 64;
// A line more than each plane needs, so that they do not share sets of the cache.
constexpr int64_t kSumStride = kBlockTiles * kBlockFilters + 16;
// In multiply-adds of words: about 10 microseconds.
constexpr int64_t kThreadGrain = 400'000;

}  // namespace

IntegerWinograd::IntegerWinograd(const ConvolutionShape& shape, int threads)
    : shape_(shape),
      depth_(DivideUp(shape.channels, 2)),
      across_(DivideUp(shape.output[2], 2)),
      down_(DivideUp(shape.output[1], 2)),
      tiles_(shape.batch * down_ * across_),
      tile_blocks_(DivideUp(tiles_, kBlockTiles)),
      filter_blocks_(DivideUp(shape.filters, kBlockFilters)),
      threads_(ThreadsFor(tiles_ * kPoints * depth_ * shape.filters, kThreadGrain, threads)),
      input_stride_(RoundUp(kBlockTiles * depth_, 16) + 16) {
  // With few tiles, each thread reads only its own share of the weights.
  filter_parts_ = tile_blocks_ < 2 * threads_ ? std::min<int64_t>(filter_blocks_, threads_) : 1;
  if (filter_parts_ == 1) tile_blocks_ = std::min(tiles_, RoundUp(tile_blocks_, threads_));
  ScratchLayout own;
  own.Reserve(kPoints * input_stride_);
  sums_ = own.Reserve(kPoints * kSumStride);
  lines_ = own.Reserve(4 * kBlockTiles * kBlockFilters);
  own_size_ = own.size();
}

IntegerWinograd::Place IntegerWinograd::PlaceOf(int64_t tile) const {
  return {tile / across_ / down_, tile / across_ % down_ * 2, tile % across_ * 2};
}

void IntegerWinograd::Run(const Product::Arrays& arrays) const {
  const int64_t height = shape_.output[1] + 2, line_words = (shape_.output[2] + 2) * depth_;
  ParallelTasks(filter_parts_ * tile_blocks_, threads_, [&](int64_t index, int thread) {
    Task task{Range{0, tiles_}.Part(index % tile_blocks_, tile_blocks_),
              {},
              arrays.scratch + thread * own_size_,
              thread};
    for (int64_t tile = task.tiles.begin; tile < task.tiles.end; ++tile) {
      const auto [sample, y, x] = PlaceOf(tile);
      loops_.spread_tile(task.scratch + (tile - task.tiles.begin) * depth_, input_stride_,
                         arrays.left + (sample * height + y) * line_words + x * depth_, line_words,
                         depth_);
    }
    const Range blocks = Range{0, filter_blocks_}.Part(index / tile_blocks_, filter_parts_);
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      task.filters = {block * kBlockFilters, std::min((block + 1) * kBlockFilters, shape_.filters)};
      Multiply(arrays.right, task);
      Deliver(arrays, task);
    }
  });
}

void IntegerWinograd::Multiply(const float* weights, const Task& task) const {
  const TileLoops& tiles = ActiveTable<TileLoops>();
  const float* rows[kBlockTiles];
  for (int64_t row = 0; row < task.tiles.size(); ++row) rows[row] = task.scratch + row * depth_;
  const Grid plain{};
  const Codes codes{&plain, 0, nullptr};
  for (int point = 0; point < kPoints; ++point) {
    const Segment segment{point * input_stride_, depth_};
    // After the last point comes the first of the next filters.
    const int64_t ahead = point + 1 < kPoints
                              ? tiles.panel_columns
                              : kPoints * kBlockFilters - point * tiles.panel_columns;
    microkernel_.multiply({.rows = rows,
                           .row_count = task.tiles.size(),
                           .segments = &segment,
                           .segments_end = &segment + 1,
                           .depth = depth_,
                           .panels = weights + task.filters.begin * kPoints * depth_,
                           .panel_depth = kPoints * depth_,
                           .first_panel_row = point * depth_,
                           .columns = RoundUp(task.filters.size(), tiles.lanes),
                           .prefetch_distance = ahead * depth_,
                           .out = task.scratch + sums_ + point * kSumStride,
                           .out_stride = kBlockFilters,
                           .codes = &codes});
  }
}

// The microkernel finishes the sums of each line as if it had made them.
void IntegerWinograd::Deliver(const Product::Arrays& arrays, const Task& task) const {
  static constexpr const float* kNoRows[2 * kBlockTiles] = {};
  constexpr int64_t kLineStride = 2 * kBlockTiles * kBlockFilters;
  const SubnormalsAsZero mode;
  const int64_t height = shape_.output[1], width = shape_.output[2];
  for (int64_t tile = task.tiles.begin, count; tile < task.tiles.end; tile += count) {
    const auto [sample, y, x] = PlaceOf(tile);
    count = std::min(task.tiles.end - tile, across_ - x / 2);
    for (int64_t at = 0; at < count; ++at) {
      loops_.gather_tile(task.scratch + lines_ + 2 * at * kBlockFilters, kLineStride, kBlockFilters,
                         task.scratch + sums_ + (tile - task.tiles.begin + at) * kBlockFilters,
                         kSumStride, task.filters.size());
    }
    for (int64_t line = 0; line < std::min<int64_t>(2, height - y); ++line) {
      const int64_t first = (sample * height + y + line) * width + x;
      const Range rows{first, first + std::min(2 * count, width - x)};
      const int64_t origin = first * shape_.filters + task.filters.begin;
      Codes codes = CodesAt(*arrays.codes, first, origin);
      codes.sums = task.scratch + lines_ + line * kLineStride, codes.sum_stride = kBlockFilters;
      microkernel_.multiply({.rows = kNoRows,
                             .row_count = rows.size(),
                             .segments = nullptr,
                             .segments_end = nullptr,
                             .depth = 0,
                             .panels = arrays.right,
                             .panel_depth = 0,
                             .columns = task.filters.size(),
                             .out = Advanced(arrays.out, origin),
                             .out_stride = shape_.filters,
                             .epilogue = arrays.epilogue,
                             .first_channel = task.filters.begin,
                             .residual = Advanced(arrays.residual, origin),
                             .residual_stride = shape_.filters,
                             .codes = &codes});
      arrays.tail->OnBlock(arrays.out, rows, task.filters, task.thread);
    }
  }
}

int64_t IntegerWinogradPacking::words() const {
  return padded_filters_ * kPoints * DivideUp(channels_, 2);
}

// Each panel has the rows of one point after those of another.
void IntegerWinogradPacking::Write(const Panel& panel, float* packed) const {
  const int64_t width = panel.width, depth = DivideUp(channels_, 2);
  const auto spread = [](float a, float b, float c) {
    return std::array{2 * a, a + b + c, a - b + c, 2 * c};
  };
  for (int64_t word = 0; word < depth; ++word) {
    float points[2][kPoints][kBlockFilters] = {};
    for (int64_t term = 0; term < std::min<int64_t>(2, channels_ - 2 * word); ++term) {
      const float* taps = panel.values + (2 * word + term) * taps_ * width;
      for (int64_t filter = 0; filter < width; ++filter) {
        const auto across = [&](int line) {
          const float* first = taps + 3 * line * width + filter;
          return spread(first[0], first[width], first[2 * width]);
        };
        const auto top = across(0), middle = across(1), bottom = across(2);
        for (int x = 0; x < 4; ++x) {
          const auto column = spread(top[x], middle[x], bottom[x]);
          for (int y = 0; y < 4; ++y) points[term][4 * y + x][filter] = column[y];
        }
      }
    }
    for (int point = 0; point < kPoints; ++point) {
      const float* terms[] = {points[0][point], points[1][point]};
      microkernel_.pack(
          packed + panel.first_filter * kPoints * depth + (point * depth + word) * width, terms,
          width);
    }
  }
}

}  // namespace mxlite::native
