// The gradient of a convolution's filters: a product whose depth runs over the output's pixels.
//
// The left operand is the image, read across its pixels in segments of one value. The right one is
// the output's gradient. A task sums a block of channels and filters, and transposes it into place.
#include "native/products/depthwise_gradient.h"
#include "native/products/gradient_guard.h"
#include "native/products/staging.h"
#include "native/products/winograd_tiling.h"

namespace mxlite::native {
namespace {

constexpr int64_t kBlockFilters = 64;
constexpr int64_t kTasksPerThread = 2, kStageChunks = 64;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 400'000;

// Shares out the blocks. If they are too few, the depth is split too, and the parts are added.
class FilterGradient : public Kernel {
 protected:
  struct Task {
    const float *gradient, *image;  // Each at the block's first channel.
    int64_t channels, filters;
    Range chunks;
    float* sums;  // To be overwritten, in the order channel, tap, filter, in rows of kBlockFilters.
    float* scratch;
  };

  FilterGradient(const ConvolutionShape& shape, int64_t most_channels, int64_t chunks, int threads)
      : shape_(shape),
        channels_(shape.channels / shape.groups),
        filters_(shape.filters / shape.groups),
        weights_(shape.filters * channels_ * shape.taps()),
        channel_blocks_(DivideUp(channels_, most_channels)),
        filter_blocks_(DivideUp(filters_, kBlockFilters)),
        blocks_(shape.groups * channel_blocks_ * filter_blocks_),
        chunks_(chunks) {
    const int64_t work = weights_ * shape.pixels();
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    const int64_t wanted = threads_ == 1 ? 1 : DivideUp(kTasksPerThread * threads_, blocks_);
    parts_ = std::min(wanted, chunks);
    threads_ = ThreadsFor(blocks_ * parts_, 1, threads_);
    releases_gil = work > 2 * kThreadGrain;
  }

  int64_t block_channels() const { return DivideUp(channels_, channel_blocks_); }

  // Sets aside `task_floats` for each thread, and returns where `shared_floats` lie.
  int64_t ReserveScratch(int64_t task_floats, int64_t shared_floats) {
    ScratchLayout own, all;
    const int64_t sums = block_channels() * shape_.taps() * kBlockFilters;
    own.Reserve(sums);
    task_scratch_ = own.Reserve(task_floats);
    totals_ = own.Reserve(chunks_ > kStageChunks ? 2 * sums : 0);
    own_size_ = own.size();
    all.Reserve(threads_ * own_size_);
    further_parts_ = all.Reserve((parts_ - 1) * weights_);
    const int64_t shared = all.Reserve(shared_floats);
    scratch_bytes = all.bytes();
    return shared;
  }

  void RunTasks(const float* gradient, const float* image, float* out, float* scratch,
                const auto& sum) const {
    const int64_t taps = shape_.taps();
    float* const further = scratch + further_parts_;
    ParallelTasks(parts_ * blocks_, threads_, [&](int64_t index, int thread) {
      const SubnormalsAsZero mode;
      const int64_t part = index / blocks_, band = index % blocks_ / channel_blocks_;
      const int64_t group = band / filter_blocks_, skipped = band % filter_blocks_ * kBlockFilters;
      const int64_t filter = group * filters_ + skipped;
      const int64_t filters = std::min(kBlockFilters, filters_ - skipped);
      const Range channels = Range{0, channels_}.Part(index % channel_blocks_, channel_blocks_);
      float* own = scratch + thread * own_size_;
      SumInStages({gradient + filter, image + group * channels_ + channels.begin, channels.size(),
                   filters, Range{0, chunks_}.Part(part, parts_), own, own + task_scratch_},
                  reinterpret_cast<double*>(own + totals_), sum);
      float* weights = part == 0 ? out : further + (part - 1) * weights_;
      copy_(weights + (filter * channels_ + channels.begin) * taps, own,
            {filters, channels.size() * taps, channels_ * taps, 1, 1, kBlockFilters});
    });
    if (parts_ == 1) return;
    ParallelRanges(weights_, threads_, [&](int64_t begin, int64_t end, int) {
      for (const float* part = further; part < further + (parts_ - 1) * weights_;
           part += weights_) {
        for (int64_t at = begin; at < end; ++at) out[at] += part[at];
      }
    });
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  const ConvolutionShape shape_;
  const int64_t channels_, filters_;  // In each group.
  int threads_;

 private:
  // The rounding errors of a long float32 sum of like terms do not cancel, so doubles carry it.
  void SumInStages(Task task, double* totals, const auto& sum) const {
    const Range chunks = task.chunks;
    const int64_t stages = DivideUp(chunks.size(), kStageChunks);
    if (stages == 1) return sum(task);
    const int64_t size = task.channels * shape_.taps() * kBlockFilters;
    std::fill_n(totals, size, 0.0);
    for (int64_t stage = 0; stage < stages; ++stage) {
      task.chunks = chunks.Part(stage, stages);
      sum(task);
      for (int64_t row = 0; row < size; row += kBlockFilters) {
        for (int64_t at = row; at < row + task.filters; ++at) totals[at] += task.sums[at];
      }
    }
    std::copy_n(totals, size, task.sums);
  }

  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  int64_t weights_, channel_blocks_, filter_blocks_, blocks_, chunks_, parts_;
  int64_t task_scratch_, totals_, own_size_, further_parts_;
};

class DirectGradient final : public FilterGradient {
 public:
  DirectGradient(const ConvolutionShape& shape, int threads)
      : FilterGradient(shape, std::max<int64_t>(kBlockRows / shape.taps(), 1),
                       DivideUp(shape.pixels(), kChunkPixels), threads),
        staging_(shape),
        corners_(staging_.Corners()),
        passes_(block_channels() < kLeastPassChannels ? 1 : shape.taps()),
        staged_(ReserveScratch(kChunkPixels * kBlockFilters,
                               staging_.is_needed() ? staging_.words() : 0)) {
    const Pieces taps = staging_.Taps();
    for (int64_t row = 0; row < block_channels() * shape.taps(); ++row) {
      rows_.push_back(row / shape.taps() + OffsetOf(taps, row % shape.taps()));
    }
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const auto* image = static_cast<const float*>(inputs[1]);
    if (staging_.is_needed()) {
      staging_.Fill(scratch + staged_, image, threads_);
      image = scratch + staged_;
    }
    RunTasks(static_cast<const float*>(inputs[0]), image, static_cast<float*>(outputs[0]), scratch,
             [&](const Task& task) {
               for (int64_t chunk = task.chunks.begin; chunk < task.chunks.end; ++chunk) {
                 SumChunk(task, chunk);
               }
             });
  }

 private:
  static constexpr int64_t kBlockRows = 96 * kTileRows, kChunkPixels = 128;
  // With so many channels each tap has a pass of its own, whose rows then share cache lines.
  static constexpr int64_t kLeastPassChannels = 4 * kTileRows;

  void SumChunk(const Task& task, int64_t chunk) const {
    const int64_t first = chunk * kChunkPixels;
    const int64_t depth = std::min(kChunkPixels, shape_.pixels() - first);
    Segment pixels[kChunkPixels];
    const auto [extent, stride] = corners_.back();
    for (int64_t pixel = 0, at = first % extent; pixel < depth; at = 0) {
      int64_t offset = OffsetOf(corners_, first + pixel);
      for (; at < extent && pixel < depth; ++at, offset += stride) pixels[pixel++] = {offset, 1};
    }
    packer_.Pack(task.scratch, task.gradient + first * shape_.filters,
                 {depth, task.filters, shape_.filters, 1});
    const int64_t row_count = task.channels * shape_.taps();
    for (int64_t pass = 0; pass < passes_; ++pass) {
      for (int64_t start = pass; start < row_count; start += kBlockRows * passes_) {
        const float* rows[kBlockRows];
        int64_t count = 0;
        for (int64_t row = start; row < row_count && count < kBlockRows; row += passes_) {
          rows[count++] = task.image + rows_[row];
        }
        loops_.multiply({.rows = rows,
                         .row_count = count,
                         .segments = pixels,
                         .segments_end = pixels + depth,
                         .depth = depth,
                         .panels = task.scratch,
                         .panel_depth = depth,
                         .columns = packer_.Padded(task.filters),
                         .out = task.sums + start * kBlockFilters,
                         .out_stride = passes_ * kBlockFilters,
                         .accumulates = chunk != task.chunks.begin});
      }
    }
  }

  Packer packer_;
  Staging staging_;
  Pieces corners_;
  int64_t passes_, staged_;
  std::vector<int64_t> rows_;  // Where each row of a block's sums lies within a window.
};

// The transpose of Winograd's method: each point's products are summed over the tiles, and only
// those sums are transformed back.
class WinogradGradient final : public FilterGradient {
 public:
  WinogradGradient(const ConvolutionShape& shape, int tile, int threads)
      : FilterGradient(shape, kBlockChannels, DivideUp(Tiling(shape, tile).count(), kChunkTiles),
                       threads),
        direct_(DirectFilterGradient(shape, threads)),
        guard_(shape, threads_),
        transforms_(TransformsFor(tile)),
        tiling_(shape, tile),
        points_((tile + 2) * (tile + 2)) {
    ScratchLayout planes;
    planes.Reserve(points_ * sum_stride_);
    inputs_ = planes.Reserve(points_ * input_stride_);
    gradients_ = planes.Reserve(points_ * gradient_stride_);
    ReserveScratch(planes.size(), 0);
    scratch_bytes = std::max({scratch_bytes, direct_->scratch_bytes, guard_.scratch_bytes()});
    for (int64_t at = 0; at < kChunkTiles; ++at) tiles_[at] = {at * kBlockChannels, 1};
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const auto *gradient = static_cast<const float*>(inputs[0]),
               *image = static_cast<const float*>(inputs[1]);
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    std::atomic<bool> is_done = guard_.Admits(gradient, image, scratch);
    if (is_done) {
      RunTasks(gradient, image, static_cast<float*>(outputs[0]), scratch, [&](const Task& task) {
        if (!Sum(task)) is_done = false;  // The transforms smear NaN and infinity over all taps.
      });
    }
    if (!is_done) direct_->Run(inputs, outputs, context);
  }

 private:
  static constexpr int64_t kBlockChannels = 64, kChunkTiles = 32;
  static constexpr float kZeros[std::max(kBlockChannels, kBlockFilters)] = {};

  bool Sum(const Task& task) const {
    const int64_t width = RoundUp(task.filters, loops_.lanes);
    for (int64_t chunk = task.chunks.begin; chunk < task.chunks.end; ++chunk) {
      const int64_t first = chunk * kChunkTiles;
      const int64_t depth = std::min(kChunkTiles, tiling_.count() - first);
      for (int64_t at = 0; at < depth; ++at) TransformTile(task, first + at, at);
      for (int64_t point = 0; point < points_; ++point) {
        const float* rows[kBlockChannels];
        const float* plane = task.scratch + inputs_ + point * input_stride_;
        for (int64_t row = 0; row < task.channels; ++row) rows[row] = plane + row;
        loops_.multiply({.rows = rows,
                         .row_count = task.channels,
                         .segments = tiles_,
                         .segments_end = tiles_ + depth,
                         .depth = depth,
                         .panels = task.scratch + gradients_ + point * gradient_stride_,
                         .panel_depth = kChunkTiles,
                         .columns = width,
                         .out = task.scratch + point * sum_stride_,
                         .out_stride = kBlockFilters,
                         .accumulates = chunk != task.chunks.begin});
      }
    }
    bool is_finite = true;
    for (int64_t row = 0; row < task.channels; ++row) {
      is_finite &= transforms_.filter_gradient(task.sums + row * shape_.taps() * kBlockFilters,
                                               kBlockFilters, task.scratch + row * kBlockFilters,
                                               sum_stride_, width);
    }
    return is_finite;
  }

  // Makes row `at` of each plane of both operands.
  void TransformTile(const Task& task, int64_t tile, int64_t at) const {
    const float* pixels[kMaxPatchSide * kMaxPatchSide];
    const Tiling::Place place = tiling_.PlaceOf(tile);
    tiling_.ForEachInput(place, [&](int index, int64_t pixel) {
      pixels[index] = pixel < 0 ? kZeros : task.image + pixel * shape_.channels;
    });
    transforms_.input(task.scratch + inputs_ + at * kBlockChannels, input_stride_, pixels,
                      task.channels);
    tiling_.ForEachOutput(place, [&](int index, int64_t pixel) {
      pixels[index] = pixel < 0 ? kZeros : task.gradient + pixel * shape_.filters;
    });
    for (int64_t first = 0; first < task.filters; first += loops_.panel_columns) {
      const int64_t count = std::min(loops_.panel_columns, task.filters - first);
      float* panel = task.scratch + gradients_ + first * kChunkTiles;
      transforms_.output_gradient(panel + at * RoundUp(count, loops_.lanes), gradient_stride_,
                                  pixels, first, count);
    }
  }

  Ref<Kernel> direct_;
  GradientGuard guard_;
  const WinogradTransforms& transforms_;
  Tiling tiling_;
  Segment tiles_[kChunkTiles];
  // A task's scratch holds the planes of the sums, then those of the inputs and of the gradients.
  int64_t points_, inputs_, gradients_;
  int64_t sum_stride_ = PlaneStride(kBlockChannels * kBlockFilters);
  int64_t input_stride_ = PlaneStride(kChunkTiles * kBlockChannels);
  int64_t gradient_stride_ = PlaneStride(kChunkTiles * kBlockFilters);
};

}  // namespace

Ref<Kernel> DirectFilterGradient(const ConvolutionShape& shape, int threads) {
  const bool is_depthwise = shape.groups == shape.channels && shape.groups == shape.filters;
  if (is_depthwise && shape.groups > 1 && !shape.is_channels_first) {
    return DepthwiseFilterGradient(shape, threads);
  }
  return Make<DirectGradient>(shape, threads);
}

Ref<Kernel> WinogradFilterGradient(const ConvolutionShape& shape, int tile, int threads) {
  return Make<WinogradGradient>(shape, tile, threads);
}

}  // namespace mxlite::native
