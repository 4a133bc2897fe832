// Deconvolution, a tap at a time. Each tap multiplies just the input pixels that it carries into a
// task's part of the output, so no work goes on padding or on the gaps that a stride leaves.
#include "mxlite/parallel.h"
#include "native/products/filters.h"

namespace mxlite::native {
namespace {

constexpr int64_t kBlockFilters = 64, kBlockRows = 8 * kTileRows;
// A task's part of the output stays in the second-level cache while the taps add to it.
constexpr int64_t kTaskPixels = 1024;
constexpr int64_t kTasksPerThread = 2;
// The rounding errors of a longer sum of like terms could pass the bound of locality.
constexpr int64_t kChunkChannels = 512;
// In multiply-adds: about 10 microseconds.
constexpr int64_t kThreadGrain = 400'000;

class DeconvolutionKernel final : public Kernel {
 public:
  DeconvolutionKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue, bool has_bias,
                      int64_t group_words, int threads)
      : shape_(shape),
        epilogue_(epilogue),
        has_bias_(has_bias),
        channels_(shape.channels / shape.groups),
        filters_(shape.filters / shape.groups),
        group_words_(group_words),
        filter_blocks_(DivideUp(filters_, kBlockFilters)) {
    const int64_t work =
        shape.batch * shape.input[0] * shape.input[1] * shape.input[2] * shape.groups * group_words;
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    const int64_t wanted =
        threads_ == 1 ? 1 : DivideUp(kTasksPerThread * threads_, shape.groups * filter_blocks_);
    pixel_blocks_ =
        std::min(shape.pixels(), std::max(wanted, DivideUp(shape.pixels(), kTaskPixels)));
    scratch_bytes = threads_ * epilogue.tail.scratch_floats() * sizeof(float);
    releases_gil = work > 2 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context,
                               reinterpret_cast<float*>(context.scratch));
    const int64_t tasks = shape_.groups * filter_blocks_ * pixel_blocks_;
    ParallelTasks(tasks, threads_, [&](int64_t index, int thread) {
      const int64_t band = index / pixel_blocks_, group = band / filter_blocks_;
      const int64_t skipped = band % filter_blocks_ * kBlockFilters;
      const int64_t filter = group * filters_ + skipped;
      const Task task{static_cast<const float*>(inputs[0]) + group * channels_,
                      static_cast<const float*>(inputs[1]) + group * group_words_ +
                          skipped * channels_ * shape_.taps(),
                      epilogue_.Out(outputs) + filter, std::min(kBlockFilters, filters_ - skipped),
                      Range{0, shape_.pixels()}.Part(index % pixel_blocks_, pixel_blocks_)};
      Start(task, has_bias_ ? static_cast<const float*>(inputs[2]) + filter : kZeros);
      for (int64_t tap = 0; tap < shape_.taps(); ++tap) AddTap(task, tap);
      tail.OnBlock(epilogue_.Out(outputs), task.pixels, {filter, filter + task.filters}, thread);
    });
  }

 private:
  static constexpr float kZeros[kBlockFilters] = {};

  struct Task {
    const float *image, *panels;
    float* out;
    int64_t filters;
    Range pixels;
  };

  // Input pixels, and the output pixel that a tap carries each to.
  struct Rows {
    const float* sources[kBlockRows];
    float* targets[kBlockRows];
    int64_t count = 0;
  };

  void Start(const Task& task, const float* bias) const {
    copy_(task.out + task.pixels.begin * shape_.filters, bias,
          {task.pixels.size(), task.filters, shape_.filters, 1, 0, 1});
  }

  // Where a tap carries the first input along an axis.
  int64_t Origin(int axis, int64_t tap) const {
    return shape_.padding[axis] - tap * shape_.dilation[axis];
  }

  // The input that a tap carries to `output`, or -1.
  int64_t Source(int axis, int64_t tap, int64_t output) const {
    const int64_t distance = output - Origin(axis, tap), input = distance / shape_.stride[axis];
    const bool arrives = distance >= 0 && distance % shape_.stride[axis] == 0;
    return arrives && input < shape_.input[axis] ? input : -1;
  }

  void AddTap(const Task& task, int64_t tap) const {
    const SubnormalsAsZero mode;
    const ConvolutionShape::Axes &kernel = shape_.kernel, &in = shape_.input, &out = shape_.output;
    const int64_t origin = Origin(2, tap % kernel[2]), stride = shape_.stride[2];
    Rows rows;
    for (int64_t line = task.pixels.begin / out[2]; line * out[2] < task.pixels.end; ++line) {
      const int64_t y = Source(1, tap / kernel[2] % kernel[1], line % out[1]);
      if (y < 0) continue;
      const int64_t plane = line / out[1];
      const int64_t z = Source(0, tap / kernel[2] / kernel[1], plane % out[0]);
      if (z < 0) continue;
      const int64_t source = ((plane / out[0] * in[0] + z) * in[1] + y) * in[2];
      const int64_t left = std::max<int64_t>(task.pixels.begin - line * out[2], 0);
      const int64_t right = std::min(task.pixels.end - line * out[2], out[2]);
      const int64_t first = origin < left ? DivideUp(left - origin, stride) : 0;
      for (int64_t x = first; x < in[2] && origin + x * stride < right; ++x) {
        rows.sources[rows.count] = task.image + (source + x) * shape_.channels;
        rows.targets[rows.count] =
            task.out + (line * out[2] + origin + x * stride) * shape_.filters;
        if (++rows.count == kBlockRows) AddRows(task, tap, rows);
      }
    }
    if (rows.count > 0) AddRows(task, tap, rows);
  }

  void AddRows(const Task& task, int64_t tap, Rows& rows) const {
    for (int64_t first = 0; first < channels_; first += kChunkChannels) {
      AddChunk(task, tap, rows, {first, std::min(kChunkChannels, channels_ - first)});
    }
    rows.count = 0;
  }

  void AddChunk(const Task& task, int64_t tap, const Rows& rows, const Segment& segment) const {
    alignas(64) float products[kBlockRows * kBlockFilters];
    const bool is_last = tap + 1 == shape_.taps();
    loops_.multiply({.rows = rows.sources,
                     .row_count = rows.count,
                     .segments = &segment,
                     .segments_end = &segment + 1,
                     .depth = segment.length,
                     .panels = task.panels,
                     .panel_depth = channels_ * shape_.taps(),
                     .first_panel_row = channels_ * tap + segment.offset,
                     .columns = RoundUp(task.filters, loops_.lanes),
                     .prefetch_distance = is_last ? 0 : channels_ * loops_.panel_columns,
                     .out = products,
                     .out_stride = kBlockFilters});
    for (int64_t row = 0; row < rows.count; ++row) {
      const void* terms[] = {rows.targets[row], products + row * kBlockFilters};
      add_(rows.targets[row], {terms, 2, 0}, task.filters);
    }
  }

  const TileLoops& loops_ = ActiveTable<TileLoops>();
  PlaneLoop copy_ = ActiveTable<CopyLoops>().find_plane(sizeof(float));
  RowLoop add_ = ActiveTable<FunctionLoops>().find("add", DType::kFloat32);
  ConvolutionShape shape_;
  EpilogueProgram epilogue_;
  bool has_bias_;
  int64_t channels_, filters_;  // In each group.
  int64_t group_words_, filter_blocks_, pixel_blocks_;
  int threads_;
};

}  // namespace

LayerKernels DirectDeconvolution(const ConvolutionShape& shape, const Attached& prologue,
                                 const EpilogueProgram& epilogue, bool has_bias, int threads) {
  const auto packing = Make<DirectPacking>(shape, threads);
  const auto kernel =
      Make<DeconvolutionKernel>(shape, epilogue, has_bias, packing->group_words(), threads);
  return {WithPrologue(kernel, prologue, shape, threads), packing, packing->bytes()};
}

}  // namespace mxlite::native
