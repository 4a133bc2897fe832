// Depthwise convolution of channels-last images, a line of the output at a time.
#include "native/products/depthwise.h"

#include "mxlite/parallel.h"
#include "native/products/filters.h"

namespace mxlite::native {
namespace {

// In multiply-adds: about 5 microseconds.
constexpr int64_t kThreadGrain = 50'000;
// In floats. A task of fewer would spend much of its time on starting the tail.
constexpr int64_t kLeastTask = 8 << 10;

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(const ConvolutionShape& shape, const EpilogueProgram& epilogue, int threads)
      : shape_(shape),
        layer_(shape, true),
        epilogue_(epilogue),
        threads_(ThreadsFor(layer_.work(), kThreadGrain, threads)),
        lines_(shape.pixels() / shape.output[2]),
        tasks_(std::min(lines_,
                        RoundUp(DivideUp(shape.pixels() * shape.channels, kLeastTask), threads_))) {
    ScratchLayout scratch;
    scratch.Reserve(epilogue.ScratchFloats(shape.channels));
    windows_ = scratch.Reserve(threads_ * layer_.scratch_floats());
    tiles_ = scratch.Reserve(threads_ * epilogue.tail.scratch_floats());
    scratch_bytes = scratch.bytes();
    releases_gil = layer_.work() > 4 * kThreadGrain;
  }

  void Run(Inputs inputs, Outputs outputs, const Context& context) const override {
    auto* scratch = reinterpret_cast<float*>(context.scratch);
    const int64_t channels = shape_.channels, width = shape_.output[2];
    const Depthwise::Arrays arrays{static_cast<const float*>(inputs[1]), epilogue_.Residual(inputs),
                                   epilogue_.Out(outputs),
                                   epilogue_.Prepare(channels, inputs, context.arguments, scratch)};
    const Attached::Bound tail(epilogue_.tail, inputs, outputs, context, scratch + tiles_);
    const auto locate = [&](int64_t line) {
      return static_cast<const float*>(inputs[0]) + line * shape_.input[2] * channels;
    };
    ParallelTasks(tasks_, threads_, [&](int64_t task, int thread) {
      const Range lines = Range{0, lines_}.Part(task, tasks_);
      {
        const SubnormalsAsZero mode;
        float* window = scratch + windows_ + thread * layer_.scratch_floats();
        for (int64_t line = lines.begin; line < lines.end; ++line)
          layer_.Convolve(arrays, line, locate, window);
      }
      tail.OnBlock(arrays.out, {lines.begin * width, lines.end * width}, {0, channels}, thread);
    });
  }

 private:
  ConvolutionShape shape_;
  Depthwise layer_;
  EpilogueProgram epilogue_;
  int threads_;
  int64_t lines_, tasks_, windows_, tiles_;
};

}  // namespace

LayerKernels DepthwiseConvolution(const ConvolutionShape& shape, const Attached& prologue,
                                  const EpilogueProgram& epilogue, int threads) {
  const auto packing = Make<DepthwisePacking>(shape, threads);
  const auto kernel = Make<DepthwiseKernel>(shape, epilogue, threads);
  return {WithPrologue(kernel, prologue, shape, threads), packing, packing->bytes()};
}

}  // namespace mxlite::native
