// Depthwise convolution of channels-last images, a line of the output at a time.
#include "mxlite/parallel.h"
#include "native/products/depthwise_loops.h"
#include "native/products/filters.h"

namespace mxlite::native {
namespace {

// In multiply-adds: about 5 microseconds.
constexpr int64_t kThreadGrain = 50'000;

ConvolutionShape AsOneChannel(ConvolutionShape shape) {
  shape.channels = shape.groups = 1;
  return shape;
}

// Lays the filters side by side, a row for each tap.
class DepthwisePacking final : public FilterPacking {
 public:
  DepthwisePacking(const ConvolutionShape& shape, int threads)
      : FilterPacking(AsOneChannel(shape), threads) {}

  int64_t tap_stride() const { return padded_filters_; }

 private:
  void Write(const Panel& panel, float* packed) const override {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      std::copy_n(panel.values + tap * panel.width, panel.width,
                  packed + tap * tap_stride() + panel.first_filter);
    }
  }
};

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue,
                  int64_t tap_stride, int threads)
      : shape_(shape), epilogue_(epilogue), tap_stride_(tap_stride) {
    const int64_t work = shape.pixels() * shape.channels * shape.taps();
    threads_ = ThreadsFor(work, kThreadGrain, threads);
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(shape.channels));
    lines_size_ =
        RoundUp(shape.kernel[0] * shape.kernel[1] * sizeof(WindowLine) / sizeof(float), 32);
    lines_ = scratch.Reserve(threads_ * lines_size_);
    tiles_ = scratch.Reserve(threads_ * epilogue.tail.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = work > 4 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const Epilogue epilogue =
        epilogue_.Prepare(shape_.channels, inputs, context.arguments, scratch);
    const float* residual = epilogue_.Residual(inputs);
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    float* out = epilogue_.Out(outputs);
    const int64_t width = shape_.output[2], line_size = width * shape_.channels;
    ParallelTasks(shape_.pixels() / width, threads_, [&](int64_t line, int thread) {
      auto* lines = reinterpret_cast<WindowLine*>(scratch + lines_ + thread * lines_size_);
      {
        const SubnormalsAsZero mode;
        loops_.convolve({lines, FindLines(inputs, line, lines), shape_.channels, tap_stride_,
                         shape_.input[2], width, shape_.kernel[2], shape_.stride[2],
                         shape_.dilation[2], shape_.padding[2], out + line * line_size,
                         residual ? residual + line * line_size : nullptr, epilogue});
      }
      tail.OnBlock(out, {line * width, (line + 1) * width}, {0, shape_.channels}, thread);
    });
  }

 private:
  // Lists the lines of the image that an output line's window covers, and returns how many.
  int64_t FindLines(Inputs inputs, int64_t line, WindowLine* lines) const {
    const auto* image = static_cast<const float*>(inputs[0]);
    const auto* weights = static_cast<const float*>(inputs[1]);
    const int64_t plane = line / shape_.output[1], sample = plane / shape_.output[0];
    const auto coordinate = [&](int axis, int64_t position, int64_t tap) {
      return position * shape_.stride[axis] - shape_.padding[axis] + tap * shape_.dilation[axis];
    };
    int64_t count = 0;
    for (int64_t i = 0; i < shape_.kernel[0]; ++i) {
      const int64_t z = coordinate(0, plane % shape_.output[0], i);
      for (int64_t j = 0; j < shape_.kernel[1]; ++j, weights += shape_.kernel[2] * tap_stride_) {
        const int64_t y = coordinate(1, line % shape_.output[1], j);
        if (z < 0 || z >= shape_.input[0] || y < 0 || y >= shape_.input[1]) continue;
        const int64_t source = (sample * shape_.input[0] + z) * shape_.input[1] + y;
        lines[count++] = {image + source * shape_.input[2] * shape_.channels, weights};
      }
    }
    return count;
  }

  const DepthwiseLoops& loops_ = ActiveTable<DepthwiseLoops>();
  ConvolutionShape shape_;
  EpilogueProgram epilogue_;
  int64_t tap_stride_, lines_, lines_size_, tiles_;
  int threads_;
};

}  // namespace

LayerKernels DepthwiseConvolution(const ConvolutionShape& shape, const Attached& prologue,
                                  const EpilogueProgram& epilogue, int threads) {
  const auto packing = Make<DepthwisePacking>(shape, threads);
  const auto kernel = Make<DepthwiseKernel>(shape, epilogue, packing->tap_stride(), threads);
  return {WithPrologue(kernel, prologue, shape, threads), packing,
          shape.taps() * packing->tap_stride() * static_cast<int64_t>(sizeof(float))};
}

}  // namespace mxlite::native
