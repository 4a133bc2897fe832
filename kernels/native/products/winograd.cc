// Winograd convolution. A task takes a block of tiles through all three stages for some of the
// filters, so the transformed data never leaves the caches and no thread waits for another.
// It sums directly whatever winograd_guard.h rules out.
#include <bitset>
#include <cmath>
#include <cstring>
#include <numeric>

#include "mxlite/parallel.h"
#include "native/products/filters.h"
#include "native/products/winograd_tiling.h"

namespace mxlite::native {
namespace {

constexpr int64_t kBlockFilters = 64;
constexpr int64_t kSumRow = kBlockFilters + 16;  // With room for a remainder.
// More tiles reuse each weight more often, and fewer keep their own planes in the second cache.
constexpr int64_t kMaxBlockTiles = 8 * kTileRows, kCachedBlockTiles = 3 * kTileRows;
// Transformed weights of up to this many floats are served quickly enough by the last cache.
constexpr int64_t kCachedWeights = 256 << 10;
constexpr int64_t kTasksPerThread = 2;

// The transforms magnify the rounding errors of a sum, which grow with its length.
constexpr int64_t kChunkChannels = 64;
constexpr int kTaps = 9;

// Makes a packed matrix of channels by filters for each point. A flag for each panel follows, which
// says that it looks designed. The first planes of such a panel hold its plain taps instead.
class PlanePacking final : public FilterPacking {
 public:
  PlanePacking(const ConvolutionShape& shape, int tile, int threads)
      : FilterPacking(shape, threads),
        transforms_(TransformsFor(tile)),
        points_((tile + 2) * (tile + 2)) {}

  int64_t flags() const { return points_ * PlaneStride(channels_ * padded_filters_); }

 private:
  int64_t words() const override { return flags() + panels_; }
  void Write(const Panel& panel, float* packed) const override {
    const int64_t width = panel.width, stride = flags() / points_;
    const bool is_designed =
        guard_.looks_designed(panel.values, channels_ * kTaps, width, panel.count);
    packed[flags() + panel.first_filter / loops_.panel_columns] = is_designed;
    float* to = packed + panel.first_filter * channels_;
    for (int64_t channel = 0; channel < channels_; ++channel, to += width) {
      const float* taps = panel.values + channel * kTaps * width;
      transforms_.filter(to, stride, taps, width);
      for (int tap = 0; is_designed && tap < kTaps; ++tap) {
        std::copy_n(taps + tap * width, width, to + tap * stride);
      }
    }
  }

  const GuardLoops& guard_ = ActiveTable<GuardLoops>();
  const WinogradTransforms& transforms_;
  int points_;
};

// Keeps the plain taps of each vector of filters, by channel and then by tap. The same flags
// follow.
class TapPacking final : public FilterPacking {
 public:
  TapPacking(const ConvolutionShape& shape, int threads) : FilterPacking(shape, threads) {}

  int64_t flags() const { return kTaps * channels_ * padded_filters_; }

 private:
  int64_t words() const override { return flags() + panels_; }
  void Write(const Panel& panel, float* packed) const override {
    const int64_t rows = channels_ * kTaps;
    packed[flags() + panel.first_filter / loops_.panel_columns] =
        guard_.looks_designed(panel.values, rows, panel.width, panel.count);
    for (int64_t at = 0; at < panel.width; at += loops_.lanes) {
      copy_(packed + (panel.first_filter + at) * rows, panel.values + at,
            {rows, loops_.lanes, loops_.lanes, 1, panel.width, 1});
    }
  }

  bool keeps_bits() const override { return true; }
  int64_t PlaceOf(const Panel& panel, int64_t lane, int64_t channel, int64_t tap) const override {
    return (panel.first_filter + lane) * channels_ * kTaps + (channel * kTaps + tap) * loops_.lanes;
  }

  const GuardLoops& guard_ = ActiveTable<GuardLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
};

// A block of tiles, as the thread that has it in its scratch knows it.
struct alignas(64) Tiles {
  using Set = std::bitset<kMaxBlockTiles>;

  int64_t block = -1, count = 0;
  Tiling::Place places[kMaxBlockTiles];
  bool is_transformed = false;
  Set uneven;  // These have no rows in the planes.
};

class WinogradKernel final : public Kernel {
 public:
  WinogradKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue, int tile,
                 bool reads_taps, int64_t flags, int threads)
      : shape_(shape),
        epilogue_(epilogue),
        transforms_(TransformsFor(tile)),
        tiling_(shape, tile),
        side_(tile + 2),
        reads_taps_(reads_taps),
        flags_(flags),
        weight_stride_(flags / (side_ * side_)),
        tiles_(tiling_.count()),
        // The last block takes in a remainder that is under a vector.
        filter_blocks_(DivideUp(shape.filters - loops_.lanes + 1, kBlockFilters)),
        zeros_(std::max(shape.channels, shape.filters)) {
    const int64_t points = side_ * side_;
    const bool is_cached = !reads_taps && flags <= kCachedWeights;
    tile_blocks_ = DivideUp(tiles_, is_cached ? kCachedBlockTiles : kMaxBlockTiles);
    const int64_t wanted = DivideUp(threads == 1 ? 1 : kTasksPerThread * threads, filter_blocks_);
    tile_blocks_ =
        std::max(tile_blocks_, std::min(wanted, DivideUp(tiles_, reads_taps ? 4 : kTileRows)));
    // Whole blocks for each thread, where a little more cutting achieves that.
    if (tile_blocks_ > threads) tile_blocks_ = std::min(RoundUp(tile_blocks_, threads), tiles_);
    threads_ = static_cast<int>(std::min<int64_t>(threads, tile_blocks_ * filter_blocks_));

    const int64_t block_tiles = DivideUp(tiles_, tile_blocks_);
    input_stride_ = reads_taps ? block_tiles * TapProduct::kTileFloats
                               : PlaneStride(block_tiles * shape.channels);
    sum_stride_ = PlaneStride(block_tiles * kSumRow);
    ScratchLayout own, all;
    own.Reserve((reads_taps ? DivideUp(shape.channels, TapProduct::kChunk) : points) *
                input_stride_);
    sums_ = own.Reserve(points * sum_stride_);
    discarded_ = own.Reserve(shape.filters);
    panel_ = own.Reserve(shape.channels * loops_.panel_columns);
    own_size_ = own.size();
    all.Reserve(threads_ * own_size_);
    vectors_ = all.Reserve(epilogue.ScratchFloats(shape.filters));
    tail_tiles_ = all.Reserve(threads_ * epilogue.tail.scratch_floats());
    scratch_bytes = all.bytes();
    releases_gil = true;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Arrays arrays{
        static_cast<const float*>(inputs[0]),
        static_cast<const float*>(inputs[1]),
        reads_taps_ ? nullptr : static_cast<const float*>(inputs[2]),
        epilogue_.Residual(inputs),
        epilogue_.Out(outputs),
        epilogue_.Prepare(shape_.filters, inputs, context.arguments, scratch + vectors_)};
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tail_tiles_);
    std::vector<Tiles> held(threads_);
    ParallelTasks(tile_blocks_ * filter_blocks_, threads_, [&](int64_t task, int thread) {
      const int64_t filter_block = task % filter_blocks_, first = filter_block * kBlockFilters;
      const Range filters{
          first, filter_block + 1 == filter_blocks_ ? shape_.filters : first + kBlockFilters};
      Locate(task / filter_blocks_, held[thread]);
      RunTask(arrays, held[thread], filters, scratch + thread * own_size_);
      if (!tail) return;
      ForEachLine(held[thread], Tiles::Set().set(), [&](int64_t sample, int64_t y, Range columns) {
        const int64_t pixel = Tiling::Offset(sample, y, columns.begin, shape_.output);
        tail.OnBlock(arrays.out, {pixel, pixel + columns.size()}, filters, thread);
      });
    });
  }

 private:
  struct Arrays {
    const float *image, *weights, *dense_weights, *residual;
    float* out;
    Epilogue epilogue;
  };

  void Locate(int64_t block, Tiles& tiles) const {
    if (std::exchange(tiles.block, block) == block) return;
    const Range range = Range{0, tiles_}.Part(block, tile_blocks_);
    tiles.count = range.size(), tiles.is_transformed = false, tiles.uneven.reset();
    for (int at = 0; at < tiles.count; ++at) tiles.places[at] = tiling_.PlaceOf(range.begin + at);
  }

  bool IsDesigned(const Arrays& arrays, int64_t filter) const {
    return arrays.weights[flags_ + filter / loops_.panel_columns];
  }

  void RunTask(const Arrays& arrays, Tiles& tiles, Range filters, float* own) const {
    const SubnormalsAsZero mode;
    const int64_t step = loops_.panel_columns;
    bool has_learned = false;
    for (int64_t first = filters.begin; first < filters.end; first += step)
      has_learned |= !IsDesigned(arrays, first);
    Tiles::Set undone;
    if (has_learned) {
      if (!std::exchange(tiles.is_transformed, true)) TransformInputs(arrays, tiles, own);
      Multiply(arrays, tiles.count - tiles.uneven.count(), filters, own);
      undone = TransformOutputs(arrays, tiles, filters, own);
    }
    for (int64_t first = filters.begin; first < filters.end; first += step) {
      const Tiles::Set chosen = IsDesigned(arrays, first) ? Tiles::Set().set() : undone;
      if (chosen.any())
        SumDirectly(arrays, tiles, chosen, {first, std::min(first + step, filters.end)}, own);
    }
  }

  void TransformInputs(const Arrays& arrays, Tiles& tiles, float* own) const {
    const int64_t channels = shape_.channels;
    for (int at = 0; at < tiles.count; ++at) {
      const float* patch[kMaxPatchSide * kMaxPatchSide];
      tiling_.ForEachInput(tiles.places[at],
                           [&](int index, int64_t pixel) { patch[index] = Pixel(arrays, pixel); });
      // The transform comes first, as it hides the wait for memory.
      reads_taps_ ? TransformInChunks(own, patch)
                  : transforms_.input(own, input_stride_, patch, channels);
      tiles.uneven[at] = !IsEven(patch, tiles.places[at]);
      if (!tiles.uneven[at]) own += reads_taps_ ? TapProduct::kTileFloats : channels;
    }
  }

  void TransformInChunks(float* to, const float* const* patch) const {
    constexpr int64_t kChunk = TapProduct::kChunk;
    for (int64_t first = 0; first < shape_.channels; first += kChunk, to += input_stride_) {
      const float* part[kMaxPatchSide * kMaxPatchSide];
      for (size_t pixel = 0; pixel < std::size(part); ++pixel) part[pixel] = patch[pixel] + first;
      transforms_.input(to, kChunk, part, std::min(kChunk, shape_.channels - first));
    }
  }

  const float* Pixel(const Arrays& arrays, int64_t offset) const {
    return offset < 0 ? zeros_.data() : arrays.image + offset * shape_.channels;
  }

  bool IsEven(const float* const* patch, const Tiling::Place& place) const {
    float squares[kMaxPatchSide * kMaxPatchSide], whole = 0, faintest = INFINITY;
    guard_.square_pixels(squares, patch, side_ * side_, shape_.channels);
    for (int y = 0; y < side_; ++y) {
      const float* row = squares + y * side_;
      whole += std::accumulate(row, row + side_, 0.0f);
      if (y >= place.rows.size()) continue;
      const auto column = [&](int x) { return row[x] + row[x + side_] + row[x + 2 * side_]; };
      for (int x = 0; x < place.columns.size(); ++x) {
        faintest = std::min(faintest, column(x) + column(x + 1) + column(x + 2));
      }
    }
    const auto is_blank = [&](const float* pixel) {
      return std::memcmp(pixel, zeros_.data(), shape_.channels * sizeof(float)) == 0;
    };
    return whole == 0 ? std::all_of(patch, patch + side_ * side_, is_blank)
                      : IsEvenlyLit(whole, faintest);
  }

  void Multiply(const Arrays& arrays, int64_t count, Range filters, float* own) const {
    if (count == 0) return;
    if (reads_taps_) return MultiplyByTaps(arrays, count, filters, own);
    const int64_t channels = shape_.channels;
    const float* rows[kMaxBlockTiles];
    for (int64_t row = 0; row < count; ++row) rows[row] = own + row * channels;
    const int64_t last_point = side_ * side_ - 1;
    const int64_t next_filters = filters.end == shape_.filters ? 0 : filters.end;
    for (int64_t point = 0; point <= last_point; ++point) {
      for (int64_t first = 0; first < channels; first += kChunkChannels) {
        const Segment segment{point * input_stride_ + first,
                              std::min(kChunkChannels, channels - first)};
        loops_.multiply({
            .rows = rows,
            .row_count = count,
            .segments = &segment,
            .segments_end = &segment + 1,
            .depth = segment.length,
            .panels = arrays.weights + point * weight_stride_ + filters.begin * channels,
            .panel_depth = channels,
            .first_panel_row = first,
            .columns = RoundUp(filters.size(), loops_.lanes),
            .prefetch_distance = point < last_point ? weight_stride_
                                                    : (next_filters - filters.begin) * channels -
                                                          last_point * weight_stride_,
            .out = own + sums_ + point * sum_stride_,
            .out_stride = kSumRow,
            .accumulates = first > 0,
        });
      }
    }
  }

  void MultiplyByTaps(const Arrays& arrays, int64_t count, Range filters, float* own) const {
    for (int64_t filter = filters.begin; filter < filters.end; filter += loops_.lanes) {
      multiply_taps_({arrays.weights + filter * shape_.channels * kTaps, shape_.channels, count,
                      own, input_stride_, own + sums_ + filter - filters.begin, sum_stride_,
                      kSumRow});
    }
  }

  // Returns the tiles that remain to be done. Among them are those with a sum that is not finite,
  // since the transforms can overflow where the sum itself would not.
  Tiles::Set TransformOutputs(const Arrays& arrays, const Tiles& tiles, Range filters,
                              float* own) const {
    Tiles::Set undone = tiles.uneven;
    const float* sums = own + sums_;
    for (int at = 0; at < tiles.count; ++at) {
      if (undone[at]) continue;
      float* pixels[kMaxPatchSide * kMaxPatchSide];
      const float* residuals[kMaxPatchSide * kMaxPatchSide];
      tiling_.ForEachOutput(tiles.places[at], [&](int index, int64_t pixel) {
        const int64_t offset = pixel * shape_.filters;
        pixels[index] = pixel < 0 ? own + discarded_ : arrays.out + offset;
        residuals[index] = pixel < 0 || !arrays.residual ? zeros_.data() : arrays.residual + offset;
      });
      undone[at] = !transforms_.output(pixels, arrays.residual ? residuals : nullptr, sums,
                                       sum_stride_, filters.begin, filters.size(), arrays.epilogue);
      sums += kSumRow;
    }
    return undone;
  }

  // Overwrites the `chosen` tiles for one panel of filters, with a product for each tap.
  [[gnu::noinline]] void SumDirectly(const Arrays& arrays, const Tiles& tiles, Tiles::Set chosen,
                                     Range filters, float* own) const {
    const Segment segment{0, shape_.channels};
    for (int tap = 0; tap < kTaps; ++tap) {
      const float* panel = PanelOfTap(arrays, tap, filters, own + panel_);
      const int64_t down = tap / 3 - shape_.padding[1], across = tap % 3 - shape_.padding[2];
      const bool is_last = tap + 1 == kTaps;
      ForEachLine(tiles, chosen, [&](int64_t sample, int64_t y, Range columns) {
        const float* rows[kMaxBlockTiles * kMaxPatchSide];
        for (int64_t x = columns.begin; x < columns.end; ++x) {
          rows[x - columns.begin] =
              Pixel(arrays, Tiling::Offset(sample, y + down, x + across, shape_.input));
        }
        const int64_t origin =
            Tiling::Offset(sample, y, columns.begin, shape_.output) * shape_.filters +
            filters.begin;
        loops_.multiply({
            .rows = rows,
            .row_count = columns.size(),
            .segments = &segment,
            .segments_end = &segment + 1,
            .depth = shape_.channels,
            .panels = panel,
            .panel_depth = shape_.channels,
            .columns = filters.size(),
            .out = arrays.out + origin,
            .out_stride = shape_.filters,
            .accumulates = tap > 0,
            .epilogue = is_last ? &arrays.epilogue : nullptr,
            .first_channel = filters.begin,
            .residual = is_last && arrays.residual ? arrays.residual + origin : nullptr,
            .residual_stride = shape_.filters,
        });
      });
    }
  }

  // Uneven tiles are too rare to repay keeping the taps of learned filters packed.
  const float* PanelOfTap(const Arrays& arrays, int tap, Range filters, float* room) const {
    const int64_t channels = shape_.channels;
    if (reads_taps_) {
      const int64_t width = packer_.Padded(filters.size()), lanes = loops_.lanes;
      for (int64_t at = 0; at < width; at += lanes) {
        const float* taps = arrays.weights + (filters.begin + at) * channels * kTaps + tap * lanes;
        copy_(room + at, taps, {channels, lanes, width, 1, kTaps * lanes, 1});
      }
      return room;
    }
    if (IsDesigned(arrays, filters.begin))
      return arrays.weights + tap * weight_stride_ + filters.begin * channels;
    const Matrix matrix = shape_.is_transposed
                              ? Matrix{channels, filters.size(), shape_.filters * kTaps, kTaps}
                              : Matrix{channels, filters.size(), kTaps, channels * kTaps};
    const float* first = arrays.dense_weights + filters.begin * matrix.column_stride;
    packer_.Pack(room, first + (shape_.is_transposed ? kTaps - 1 - tap : tap), matrix);
    return room;
  }

  // Calls `visit(sample, y, columns)` for the outputs of the `chosen` tiles, joining neighbours.
  static void ForEachLine(const Tiles& tiles, Tiles::Set chosen, const auto& visit) {
    for (int at = 0; at < tiles.count; ++at) {
      if (!chosen[at]) continue;
      auto [sample, rows, columns] = tiles.places[at];
      while (at + 1 < tiles.count && chosen[at + 1] && tiles.places[at + 1].columns.begin > 0) {
        columns.end = tiles.places[++at].columns.end;
      }
      for (int64_t y = rows.begin; y < rows.end; ++y) visit(sample, y, columns);
    }
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  const GuardLoops& guard_ = ActiveTable<GuardLoops>();
  void (*multiply_taps_)(const TapProduct&) = ActiveTable<WinogradLoops>().multiply_taps;
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  Packer packer_;
  ConvolutionShape shape_;
  EpilogueProgram epilogue_;
  const WinogradTransforms& transforms_;
  Tiling tiling_;
  int side_, threads_;
  bool reads_taps_;
  int64_t flags_, weight_stride_, tiles_, filter_blocks_, tile_blocks_;
  std::vector<float> zeros_;
  // Each thread's scratch holds the input planes, the sums' planes, a pixel to discard and a panel.
  int64_t input_stride_, sum_stride_, sums_, discarded_, panel_, own_size_, vectors_, tail_tiles_;
};

}  // namespace

LayerKernels WinogradConvolution(const ConvolutionShape& shape, const Attached& prologue,
                                 const EpilogueProgram& epilogue, int tile, bool reads_taps,
                                 int threads) {
  const auto with = [&](const auto& packing) -> LayerKernels {
    const int64_t flags = packing->flags();
    const auto kernel = Make<WinogradKernel>(shape, epilogue, tile, reads_taps, flags, threads);
    return {WithPrologue(kernel, prologue, shape, threads), packing, packing->bytes()};
  };
  return reads_taps ? with(Make<TapPacking>(shape, threads))
                    : with(Make<PlanePacking>(shape, tile, threads));
}

}  // namespace mxlite::native
